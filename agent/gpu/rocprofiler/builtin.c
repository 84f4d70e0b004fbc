// How the agent offers AMD's hardware counters: through the plug-in for rocprofiler-sdk where that
// is installed beside it, and otherwise through the v2 interface.
#include "agent/gpu/plugin.h"
#include "agent/gpu/rocprofiler/counters.h"
#include "agent/gpu/sources.h"
#include "base/child.h"

static const struct perfsnap_source *plugin; // NULL while v2 is used.

static void load_plugin(struct perfsnap_host *host)
{
	SCOPED(mem_release) char *program = realpath(CHILD_SELF, NULL);
	if (!program)
		return;
	*strrchr(program, '/') = 0;
	char *slash = strrchr(program, '/');
	SCOPED(mem_release)
	char *path = mem_printf("%.*s/lib/perfsnap/rocprofiler-sdk.so",
				slash ? (int)(slash - program) : 0, program);
	if (access(path, F_OK) != 0)
		return;
	struct error err;
	plugin = gpu_plugin_load(path, &err);
	if (!plugin) {
		error_prefix(&err, "not using rocprofiler-sdk");
		host->warn(host, err.text);
	}
}

static int32_t open_either(struct perfsnap_host *host, void **state)
{
	if (!host->option(host, "library"))
		load_plugin(host);
	return plugin ? plugin->open(host, state) : counters_open(&counters_v2, host, state);
}

static int32_t read_either(void *state, uint32_t device, uint32_t probe)
{
	return (plugin ? plugin->read : counters_read)(state, device, probe);
}

static void close_either(void *state)
{
	(plugin ? plugin->close : counters_close)(state);
}

static bool check_names(const char *value, struct error *err)
{
	return counter_names_parse(value, &(struct counter_names){ 0 }, err);
}

static uint32_t detect(void)
{
	return access("/dev/kfd", F_OK) == 0;
}

static const struct perfsnap_source source = {
	.version = PERFSNAP_PLUGIN_VERSION,
	.probe_count = 1,
	.probes = &counters_probe,
	.options = (const char *const[]){ "counters", "library", NULL },
	.open = open_either,
	.read = read_either,
	.close = close_either,
};

const struct gpu_builtin gpu_counters = {
	.name = "rocprofiler",
	.source = &source,
	.detect = detect,
	.flags = {
		{ "gpu-counters", "counters", "NAME,...", "read these hardware counters of AMD GPUs; repeatable",
		  .repeatable = true, .required = true, .check = check_names },
		{ "rocprofiler-library", "library", "PATH",
		  "read those counters through this librocprofiler64v2.so" },
	},
};
