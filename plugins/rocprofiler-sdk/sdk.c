// AMD's hardware counters through rocprofiler-sdk, of ROCm 6.4 and later. Its structs change from
// release to release, so this is built against the installed headers.
#include <errno.h>

#include "agent/gpu/rocprofiler/counters.h"
#include "plugins/rocprofiler-sdk/headers.h"

#define FIRST_RECORDS 4096
#define MAX_RECORDS (1 << 20)

static struct gpu {
	struct counters_unit where;
	rocprofiler_agent_id_t agent;
	rocprofiler_context_id_t context;
	rocprofiler_counter_config_id_t config; // The set that is to start.
} gpus[COUNTERS_MAX_UNITS];
static uint32_t gpu_count;
static rocprofiler_status_t setup_status = ROCPROFILER_STATUS_ERROR;
static VEC(rocprofiler_counter_record_t) records;

static bool check(rocprofiler_status_t status, const char *doing, struct error *err)
{
	return status == ROCPROFILER_STATUS_SUCCESS ||
	       error_set(err, EIO, "rocprofiler-sdk cannot %s: %s", doing,
			 rocprofiler_get_status_string(status) ?: "unknown error");
}

static rocprofiler_status_t note_agents(rocprofiler_agent_version_t version, const void **agents,
					size_t count, void *data)
{
	(void)version, (void)data;
	for (size_t i = 0; i < count && gpu_count < COUNTERS_MAX_UNITS; i++) {
		const rocprofiler_agent_v0_t *agent = agents[i];
		if (agent->type == ROCPROFILER_AGENT_TYPE_GPU)
			gpus[gpu_count++] =
				(struct gpu){ { agent->domain, agent->location_id }, agent->id };
	}
	return ROCPROFILER_STATUS_SUCCESS;
}

// The library asks each time that a context starts.
static void choose_config(rocprofiler_context_id_t context, rocprofiler_agent_id_t agent,
			  rocprofiler_device_counting_agent_cb_t set_config, void *data)
{
	(void)agent;
	set_config(context, ((struct gpu *)data)->config);
}

// Contexts can be made only from within this.
static int set_up(rocprofiler_client_finalize_t finalize, void *data)
{
	(void)finalize, (void)data;
	setup_status =
		rocprofiler_query_available_agents(ROCPROFILER_AGENT_INFO_VERSION_0, note_agents,
						   sizeof(rocprofiler_agent_v0_t), NULL);
	for (struct gpu *gpu = gpus; !setup_status && gpu < gpus + gpu_count; gpu++) {
		setup_status = rocprofiler_create_context(&gpu->context);
		if (!setup_status)
			setup_status = rocprofiler_configure_device_counting_service(
				gpu->context, (rocprofiler_buffer_id_t){ 0 }, gpu->agent,
				choose_config, gpu);
	}
	return setup_status ? -1 : 0;
}

static rocprofiler_tool_configure_result_t *
configure(uint32_t version, const char *text, uint32_t priority, rocprofiler_client_id_t *client)
{
	(void)version, (void)text, (void)priority;
	static rocprofiler_tool_configure_result_t result = { sizeof(result), set_up };
	client->name = "perfsnap";
	return &result;
}

static bool sdk_open(const char *library, struct counters_unit units[COUNTERS_MAX_UNITS],
		     uint32_t *unit_count, struct error *err)
{
	(void)library;
	if (!check(rocprofiler_force_configure(configure), "start", err))
		return false;
	hsa_status_t status = hsa_init();
	if (status != HSA_STATUS_SUCCESS)
		return error_set(err, EIO, COUNTERS_NO_RUNTIME, (unsigned)status);
	if (!check(setup_status, "take the GPUs", err))
		return false;
	for (uint32_t i = 0; i < gpu_count; i++)
		units[i] = gpus[i].where;
	*unit_count = gpu_count;
	vec_reserve(&records, FIRST_RECORDS);
	return true;
}

static rocprofiler_status_t note_counters(rocprofiler_agent_id_t agent,
					  rocprofiler_counter_id_t *ids, size_t count,
					  void *catalog)
{
	(void)agent;
	for (size_t i = 0; i < count; i++) {
		rocprofiler_counter_info_v0_t info = { 0 };
		if (rocprofiler_query_counter_info(ids[i], ROCPROFILER_COUNTER_INFO_VERSION_0,
						   &info) != ROCPROFILER_STATUS_SUCCESS)
			continue;
		struct counter *counter =
			counter_catalog_add(catalog, info.name, info.block, info.expression);
		if (counter)
			counter->id = ids[i].handle;
	}
	return ROCPROFILER_STATUS_SUCCESS;
}

static bool sdk_list(uint32_t unit, struct counter_catalog *catalog, struct error *err)
{
	rocprofiler_status_t status = rocprofiler_iterate_agent_supported_counters(
		gpus[unit].agent, note_counters, catalog);
	// Such as the one in the CPU, which must not cost the others their counters.
	return status == ROCPROFILER_STATUS_ERROR_AGENT_ARCH_NOT_SUPPORTED ||
	       check(status, "list the counters", err);
}

static rocprofiler_status_t make_config(uint32_t unit, const struct counters_set *set,
					rocprofiler_counter_config_id_t *config)
{
	rocprofiler_counter_id_t ids[COUNTERS_MAX];
	for (uint32_t i = 0; i < set->count; i++)
		ids[i].handle = set->members[i]->id;
	config->handle = 0; // Any other is a config to be extended.
	return rocprofiler_create_counter_config(gpus[unit].agent, ids, set->count, config);
}

static bool sdk_fits(uint32_t unit, const struct counter_catalog *catalog,
		     const struct counters_set *set)
{
	(void)catalog;
	rocprofiler_counter_config_id_t config;
	if (make_config(unit, set, &config) != ROCPROFILER_STATUS_SUCCESS)
		return false;
	rocprofiler_destroy_counter_config(config);
	return true;
}

static bool sdk_create(uint32_t unit, struct counters_set *set, struct error *err)
{
	rocprofiler_counter_config_id_t config;
	rocprofiler_status_t status = make_config(unit, set, &config);
	set->handle = config.handle;
	return check(status, "prepare the counters", err);
}

static bool sdk_start(uint32_t unit, const struct counters_set *set, struct error *err)
{
	gpus[unit].config.handle = set->handle;
	return check(rocprofiler_start_context(gpus[unit].context), "start the counters", err);
}

static rocprofiler_status_t sample(uint32_t unit, size_t *count)
{
	*count = records.capacity;
	return rocprofiler_sample_device_counting_service(
		gpus[unit].context, (rocprofiler_user_data_t){ 0 }, ROCPROFILER_COUNTER_FLAG_NONE,
		records.items, count);
}

static bool sdk_read(uint32_t unit, const struct counters_set *set, struct counters_value *values,
		     struct error *err)
{
	size_t count;
	rocprofiler_status_t status = sample(unit, &count);
	// It then says how many there are. Sampling clears nothing, so it can be done again.
	if (status == ROCPROFILER_STATUS_ERROR_OUT_OF_RESOURCES && count <= MAX_RECORDS) {
		vec_reserve(&records, count);
		status = sample(unit, &count);
	}
	if (!check(status, "read the counters", err))
		return false;
	for (size_t i = 0; i < MIN(count, records.capacity); i++) {
		rocprofiler_counter_id_t id = { 0 };
		if (rocprofiler_query_record_counter_id(records.items[i].id, &id))
			continue;
		for (uint32_t member = 0; member < set->count; member++) {
			if (set->members[member]->id != id.handle)
				continue;
			values[member].sum += records.items[i].counter_value;
			values[member].instances++;
		}
	}
	return true;
}

static void sdk_stop(uint32_t unit, const struct counters_set *set)
{
	(void)set;
	rocprofiler_stop_context(gpus[unit].context);
}

static const struct counters_backend sdk = {
	.name = "rocprofiler-sdk",
	.open = sdk_open,
	.list = sdk_list,
	.fits = sdk_fits,
	.create = sdk_create,
	.start = sdk_start,
	.read = sdk_read,
	.stop = sdk_stop,
};

static int32_t open_sdk(struct perfsnap_host *host, void **state)
{
	return counters_open(&sdk, host, state);
}

static const struct perfsnap_source source = {
	.version = PERFSNAP_PLUGIN_VERSION,
	.probe_count = 1,
	.probes = &counters_probe,
	.options = (const char *const[]){ "counters", NULL },
	.open = open_sdk,
	.read = counters_read,
	.close = counters_close,
};

const struct perfsnap_source *perfsnap_plugin(void)
{
	return &source;
}
