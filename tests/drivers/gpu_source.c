// Runs one source of GPU counters without the agent, and prints what it says, with tabs between the
// fields. Each line of input asks every probe once. tools/bench/gpu_source.py is its other end.
// Usage: gpu_source NAME|PLUGIN.so [KEY=VALUE]...
#include <dlfcn.h>
#include <stdio.h>

#include "agent/gpu/sources.h"
#include "base/clock.h"
#include "base/text.h"

#ifndef SOURCES // The check on a real GPU compiles just one.
#define SOURCES &gpu_nvidia, &gpu_drm, &gpu_counters
#endif

static char **options;
static char devices[PERFSNAP_MAX_DEVICES][48];
static uint32_t device_count;

static const char *option(struct perfsnap_host *host, const char *key)
{
	(void)host;
	for (char **at = options; *at; at++)
		if (text_starts_with(*at, key) && (*at)[strlen(key)] == '=')
			return *at + strlen(key) + 1;
	return NULL;
}

static uint32_t add_device(struct perfsnap_host *host, const struct perfsnap_device *device)
{
	(void)host;
	for (uint32_t i = 0; i < device_count; i++)
		if (strcmp(devices[i], device->pci) == 0)
			return i;
	if (device_count == PERFSNAP_MAX_DEVICES)
		return PERFSNAP_MAX_DEVICES;
	printf("device\t%s\t%s\t%s\n", device->pci, device->vendor, device->model ?: "");
	text_copy(devices[device_count], sizeof(*devices), device->pci);
	return device_count++;
}

static void emit_process(struct perfsnap_host *host, uint32_t device, uint32_t pid,
			 const struct perfsnap_metric *metric, const char *const *labels,
			 double value)
{
	(void)host;
	printf("reading\t%s\t%s", device < device_count ? devices[device] : "", metric->name);
	if (pid)
		printf(" pid=%u", pid);
	for (; labels && *labels; labels += 2)
		printf(" %s=%s", labels[0], labels[1]);
	printf("\t%.17g\n", value);
}

static void emit(struct perfsnap_host *host, uint32_t device, const struct perfsnap_metric *metric,
		 const char *const *labels, double value)
{
	emit_process(host, device, 0, metric, labels, value);
}

static void say(struct perfsnap_host *host, const char *text)
{
	(void)host;
	printf("message\t%s\n", text);
}

static const struct perfsnap_source *find_source(const char *name)
{
	static const struct gpu_builtin *const builtins[] = { SOURCES, NULL };
	for (size_t i = 0; builtins[i]; i++) {
		if (strcmp(builtins[i]->name, name) != 0)
			continue;
		printf("detected\t%u\n", builtins[i]->detect());
		return builtins[i]->source;
	}
	void *library = dlopen(name, RTLD_NOW);
	__typeof__(perfsnap_plugin) *entry = library ? dlsym(library, "perfsnap_plugin") : NULL;
	if (!entry)
		fprintf(stderr, "%s\n", dlerror());
	return entry ? entry() : NULL;
}

static void ask(const struct perfsnap_source *source, void *state, uint32_t device, uint32_t probe)
{
	int64_t start = clock_read(CLOCK_PROCESS_CPUTIME_ID);
	int32_t outcome = source->read(state, device, probe);
	printf("probe\t%s\t%d\t%u\t%lld\n", source->probes[probe].name, outcome,
	       source->probes[probe].flags & PERFSNAP_PROBE_FREQUENT,
	       (long long)(clock_read(CLOCK_PROCESS_CPUTIME_ID) - start));
}

static void ask_all(const struct perfsnap_source *source, void *state)
{
	for (uint32_t probe = 0; probe < source->probe_count; probe++) {
		bool once = source->probes[probe].flags & PERFSNAP_PROBE_ONCE;
		for (uint32_t device = 0; device < (once ? 1 : device_count); device++)
			ask(source, state, once ? PERFSNAP_NO_DEVICE : device, probe);
	}
}

int main(int argc, char **argv)
{
	const struct perfsnap_source *source = argc > 1 ? find_source(argv[1]) : NULL;
	if (!source)
		return 2;
	options = argv + 2;
	struct perfsnap_host host = { PERFSNAP_PLUGIN_VERSION,
				      .frequent_period_ns = 100 * MILLISECOND,
				      .period_ns = SECOND,
				      .option = option,
				      .add_device = add_device,
				      .emit = emit,
				      .emit_process = emit_process,
				      .explain = say,
				      .warn = say };
	void *state;
	int32_t outcome = source->open(&host, &state);
	printf("end\t%d\n", outcome);
	if (outcome != PERFSNAP_OK)
		return 0;
	for (char line[16]; fflush(stdout) == 0 && fgets(line, sizeof(line), stdin);) {
		ask_all(source, state);
		printf("end\t0\n");
	}
	source->close(state);
	return 0;
}
