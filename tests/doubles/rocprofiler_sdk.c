// Stands for librocprofiler-sdk.so and the HSA runtime, and insists on their order of calls.
#if __has_include(<rocprofiler-sdk/agent.h>)
#include "plugins/rocprofiler-sdk/headers.h"
#else
#include "rocm_standin.h"
const char *rocprofiler_get_status_string(rocprofiler_status_t status);
#endif

#include "amd_hardware.h"

static struct context {
	uint64_t agent, config;
	rocprofiler_device_counting_service_cb_t choose;
	void *data;
	bool running;
} contexts[8];
static struct config {
	uint64_t agent;
	uint32_t members; // A bit for each definition.
} configs[1024];
static size_t context_count, config_count;
static bool configuring, runtime_started;

const char *rocprofiler_get_status_string(rocprofiler_status_t status)
{
	(void)status;
	return "Something failed";
}

rocprofiler_status_t rocprofiler_force_configure(rocprofiler_configure_func_t configure)
{
	assert(!runtime_started);
	rocprofiler_tool_configure_result_t *tool =
		configure(10000, "1.0.0", 0, &(rocprofiler_client_id_t){ .name = NULL });
	assert(tool->size == sizeof(*tool));
	configuring = true;
	tool->initialize(NULL, tool->tool_data);
	configuring = false;
	return ROCPROFILER_STATUS_SUCCESS;
}

hsa_status_t hsa_init(void)
{
	runtime_started = !is_faulty();
	return runtime_started ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR_OUT_OF_RESOURCES;
}

rocprofiler_status_t
rocprofiler_query_available_agents(rocprofiler_agent_version_t version,
				   rocprofiler_query_available_agents_cb_t visit, size_t size,
				   void *data)
{
	rocprofiler_agent_v0_t found[COUNT(agents)];
	const void *pointers[COUNT(agents)];
	assert(size == sizeof(*found));
	for (size_t i = 0; i < COUNT(agents); i++) {
		found[i] = (rocprofiler_agent_v0_t){
			.id = { i },
			.type = agents[i].chip ? ROCPROFILER_AGENT_TYPE_GPU
					       : ROCPROFILER_AGENT_TYPE_CPU,
			.domain = agents[i].domain,
			.location_id = agents[i].location,
		};
		pointers[i] = &found[i];
	}
	return visit(version, pointers, COUNT(agents), data);
}

rocprofiler_status_t rocprofiler_create_context(rocprofiler_context_id_t *id)
{
	assert(configuring);
	id->handle = ++context_count;
	return ROCPROFILER_STATUS_SUCCESS;
}

rocprofiler_status_t rocprofiler_configure_device_counting_service(
	rocprofiler_context_id_t id, rocprofiler_buffer_id_t buffer, rocprofiler_agent_id_t agent,
	rocprofiler_device_counting_service_cb_t choose, void *data)
{
	assert(configuring && !buffer.handle && agents[agent.handle].chip);
	contexts[id.handle] = (struct context){ agent.handle, 0, choose, data };
	return ROCPROFILER_STATUS_SUCCESS;
}

rocprofiler_status_t
rocprofiler_iterate_agent_supported_counters(rocprofiler_agent_id_t agent,
					     rocprofiler_available_counters_cb_t visit, void *data)
{
	if (!agents[agent.handle].scale)
		return ROCPROFILER_STATUS_ERROR_AGENT_ARCH_NOT_SUPPORTED;
	rocprofiler_counter_id_t ids[COUNT(definitions)];
	for (size_t i = 0; i < COUNT(ids); i++)
		ids[i].handle = i;
	return visit(agent, ids, COUNT(ids), data);
}

rocprofiler_status_t rocprofiler_query_counter_info(rocprofiler_counter_id_t id,
						    rocprofiler_counter_info_version_id_t version,
						    void *info)
{
	assert(version == ROCPROFILER_COUNTER_INFO_VERSION_0);
	const struct definition *it = &definitions[id.handle];
	*(rocprofiler_counter_info_v0_t *)info = (rocprofiler_counter_info_v0_t){
		.name = it->name, .block = it->block ?: "", .expression = it->formula ?: ""
	};
	return ROCPROFILER_STATUS_SUCCESS;
}

rocprofiler_status_t rocprofiler_create_counter_config(rocprofiler_agent_id_t agent,
						       rocprofiler_counter_id_t *ids, size_t count,
						       rocprofiler_counter_config_id_t *id)
{
	assert(runtime_started && !id->handle && config_count + 1 < COUNT(configs));
	uint32_t members = 0, registers = 0;
	for (size_t i = 0; i < count; i++) {
		members |= 1u << ids[i].handle;
		registers |= definitions[ids[i].handle].registers;
	}
	if (!registers_fit(registers))
		return ROCPROFILER_STATUS_ERROR_EXCEEDS_HW_LIMIT;
	configs[id->handle = ++config_count] = (struct config){ agent.handle, members };
	return ROCPROFILER_STATUS_SUCCESS;
}

rocprofiler_status_t rocprofiler_destroy_counter_config(rocprofiler_counter_config_id_t id)
{
	configs[id.handle] = (struct config){ 0 };
	return ROCPROFILER_STATUS_SUCCESS;
}

static rocprofiler_status_t set_config(rocprofiler_context_id_t context,
				       rocprofiler_counter_config_id_t config)
{
	assert(configs[config.handle].agent == contexts[context.handle].agent);
	contexts[context.handle].config = config.handle;
	return ROCPROFILER_STATUS_SUCCESS;
}

rocprofiler_status_t rocprofiler_start_context(rocprofiler_context_id_t id)
{
	struct context *context = &contexts[id.handle];
	assert(runtime_started && !context->running);
	context->choose(id, (rocprofiler_agent_id_t){ context->agent }, set_config, context->data);
	context->running = true;
	return ROCPROFILER_STATUS_SUCCESS;
}

rocprofiler_status_t rocprofiler_stop_context(rocprofiler_context_id_t id)
{
	assert(contexts[id.handle].running);
	contexts[id.handle].running = false;
	return ROCPROFILER_STATUS_SUCCESS;
}

rocprofiler_status_t rocprofiler_sample_device_counting_service(
	rocprofiler_context_id_t id, rocprofiler_user_data_t data, rocprofiler_counter_flag_t flags,
	rocprofiler_counter_record_t *records, size_t *count)
{
	(void)data;
	const struct context *context = &contexts[id.handle];
	assert(context->running && flags == ROCPROFILER_COUNTER_FLAG_NONE);
	if (is_faulty())
		return ROCPROFILER_STATUS_ERROR;
	size_t room = *count;
	*count = 0;
	for (size_t i = 0; i < COUNT(definitions); i++) {
		const struct definition *it = &definitions[i];
		double share = it->ratio ? 1 : agents[context->agent].scale / it->instances;
		uint32_t instances = configs[context->config].members >> i & 1 ? it->instances : 0;
		for (uint32_t instance = 0; instance < instances; instance++, ++*count)
			if (*count < room)
				records[*count] = (rocprofiler_counter_record_t){
					.id = i << 48 | instance, .counter_value = it->value * share
				};
	}
	return *count > room ? ROCPROFILER_STATUS_ERROR_OUT_OF_RESOURCES
			     : ROCPROFILER_STATUS_SUCCESS;
}

rocprofiler_status_t rocprofiler_query_record_counter_id(rocprofiler_counter_instance_id_t record,
							 rocprofiler_counter_id_t *id)
{
	id->handle = record >> 48;
	return ROCPROFILER_STATUS_SUCCESS;
}
