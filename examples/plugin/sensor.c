// A plug-in for perfsnap-agent that reads a temperature from a file of the kernel's, such as a
// network card's or the air's at the inlet. docs/plugins.md explains it.
#include <stdio.h>
#include <stdlib.h>

#include <perfsnap/plugin.h>

static const struct perfsnap_metric temperature = { "sensor_temperature", "celsius",
						    "The temperature at a sensor.", 0 };

static int32_t open_sensor(struct perfsnap_host *host, void **state)
{
	if (!host->option(host, "file")) {
		host->explain(host, "it needs the option \"file\"");
		return PERFSNAP_ABSENT;
	}
	*state = host;
	return PERFSNAP_OK;
}

static int32_t read_sensor(void *state, uint32_t device, uint32_t probe)
{
	(void)probe; // There is only one.
	struct perfsnap_host *host = state;
	FILE *file = fopen(host->option(host, "file"), "re");
	if (!file) {
		host->warn(host, "cannot open the sensor's file");
		return PERFSNAP_FAILED;
	}
	char text[32] = "", *end;
	const char *line = fgets(text, sizeof(text), file);
	fclose(file);
	double millidegrees = strtod(text, &end);
	if (!line || end == text)
		return PERFSNAP_FAILED;

	const char *name = host->option(host, "name");
	const char *labels[] = { "sensor", name ? name : "unnamed", NULL };
	host->emit(host, device, &temperature, labels, millidegrees / 1000);
	return PERFSNAP_OK;
}

const struct perfsnap_source *perfsnap_plugin(void)
{
	static const struct perfsnap_probe probes[] = { { "the sensor", PERFSNAP_PROBE_ONCE } };
	static const char *const options[] = { "file", "name", NULL };
	static const struct perfsnap_source source = {
		.version = PERFSNAP_PLUGIN_VERSION,
		.probe_count = sizeof(probes) / sizeof(probes[0]),
		.probes = probes,
		.options = options,
		.open = open_sensor,
		.read = read_sensor,
	};
	return &source;
}
