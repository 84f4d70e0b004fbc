// Stands for librocprofiler64v2.so and the HSA runtime, with the habits that their sources show:
// an unknown name aborts, counters that do not fit read as 0, and each poll adds to the last.
#if __has_include(<rocprofiler/v2/rocprofiler.h>)
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <rocprofiler/v2/rocprofiler.h>
#else
#include "rocm_standin.h"
#endif
#include <stdio.h>

#include "agent/gpu/rocprofiler/v2.h"
#include "amd_hardware.h"
#include "layout.h"

SAME(V2_AGENT_NAME, HSA_AGENT_INFO_NAME);
SAME(V2_AGENT_TYPE, HSA_AGENT_INFO_DEVICE);
SAME(V2_AGENT_LOCATION, HSA_AMD_AGENT_INFO_BDFID);
SAME(V2_AGENT_DOMAIN, HSA_AMD_AGENT_INFO_DOMAIN);
SAME(V2_TYPE_GPU, HSA_DEVICE_TYPE_GPU);
SAME_SIZE(v2_handle, hsa_agent_t);
SAME_SIZE(v2_handle, rocprofiler_session_id_t);
SAME_SIZE(v2_counter, rocprofiler_counter_info_t);
SAME_FIELD(v2_counter, name, rocprofiler_counter_info_t, name);
SAME_FIELD(v2_counter, formula, rocprofiler_counter_info_t, expression);
SAME_FIELD(v2_counter, instances, rocprofiler_counter_info_t, instances_count);
SAME_FIELD(v2_counter, block, rocprofiler_counter_info_t, block_name);
SAME_FIELD(v2_counter, block_registers, rocprofiler_counter_info_t, block_counters);
SAME_SIZE(v2_value, rocprofiler_device_profile_metric_t);
SAME_FIELD(v2_value, name, rocprofiler_device_profile_metric_t, metric_name);
SAME_FIELD(v2_value, value, rocprofiler_device_profile_metric_t, value.value);

static struct session {
	const struct agent *agent;
	const struct definition *members[64];
	size_t count;
	uint32_t registers, polls;
} sessions[64];
static size_t session_count;
static const struct session *running[COUNT(agents)];
static bool hooked, initialized;

hsa_status_t hsa_init(void)
{
	hooked = getenv("HSA_TOOLS_ROCPROFILER_V1_TOOLS");
	return is_faulty() ? HSA_STATUS_ERROR_OUT_OF_RESOURCES : HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_iterate_agents(hsa_status_t (*visit)(hsa_agent_t, void *), void *data)
{
	hsa_status_t status = HSA_STATUS_SUCCESS;
	for (size_t i = 0; i < COUNT(agents) && !status; i++)
		status = visit((hsa_agent_t){ i }, data);
	return status;
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t key, void *value)
{
	const struct agent *it = &agents[agent.handle];
	if (key == HSA_AGENT_INFO_NAME)
		strncpy(value, it->chip, 64);
	else if (key == HSA_AGENT_INFO_DEVICE)
		*(hsa_device_type_t *)value = it->chip ? HSA_DEVICE_TYPE_GPU : HSA_DEVICE_TYPE_CPU;
	else
		*(uint32_t *)value =
			(int)key == HSA_AMD_AGENT_INFO_BDFID ? it->location : it->domain;
	return HSA_STATUS_SUCCESS;
}

rocprofiler_status_t rocprofiler_initialize(void)
{
	initialized = true;
	return ROCPROFILER_STATUS_SUCCESS;
}

const char *rocprofiler_error_str(rocprofiler_status_t status)
{
	(void)status;
	return "Something failed\n";
}

rocprofiler_status_t rocprofiler_iterate_counters(rocprofiler_counters_info_callback_t visit)
{
	assert(hooked && initialized);
	for (uint32_t i = COUNT(agents); i-- > 0;) {
		for (size_t j = 0; agents[i].scale && j < COUNT(definitions); j++) {
			const struct definition *it = &definitions[j];
			uint32_t instances = it->block && !strcmp(it->block, "TCC") ? 16 : 1;
			visit((rocprofiler_counter_info_t){ it->name, "", it->formula, instances,
							    it->block ?: "", BLOCK_REGISTERS },
			      agents[i].chip, COUNT(agents) - 1 - i);
		}
	}
	return ROCPROFILER_STATUS_SUCCESS;
}

rocprofiler_status_t rocprofiler_device_profiling_session_create(const char **names, uint64_t count,
								 rocprofiler_session_id_t *id,
								 int cpu, int gpu)
{
	assert(hooked && cpu == 0 && agents[gpu + 1].scale && session_count < COUNT(sessions));
	struct session *session = &sessions[id->handle = session_count++];
	*session = (struct session){ &agents[gpu + 1], .count = count };
	for (size_t i = 0; i < count; i++) {
		for (size_t j = 0; j < COUNT(definitions); j++)
			if (!strcmp(names[i], definitions[j].name) &&
			    definitions[j].instances != 16)
				session->members[i] = &definitions[j];
		assert(session->members[i]);
		session->registers |= session->members[i]->registers;
	}
	return ROCPROFILER_STATUS_SUCCESS;
}

rocprofiler_status_t rocprofiler_device_profiling_session_start(rocprofiler_session_id_t id)
{
	const struct session *session = &sessions[id.handle];
	assert(!running[session->agent - agents]);
	running[session->agent - agents] = session;
	return ROCPROFILER_STATUS_SUCCESS;
}

rocprofiler_status_t
rocprofiler_device_profiling_session_poll(rocprofiler_session_id_t id,
					  rocprofiler_device_profile_metric_t *values)
{
	struct session *session = &sessions[id.handle];
	assert(running[session->agent - agents] == session);
	session->polls += registers_fit(session->registers);
	if (is_faulty())
		return ROCPROFILER_STATUS_ERROR;
	for (size_t i = 0; i < session->count; i++) {
		const struct definition *it = session->members[i];
		snprintf(values[i].metric_name, sizeof(values[i].metric_name), "%s", it->name);
		values[i].value.value = it->value * session->agent->scale * session->polls;
	}
	return ROCPROFILER_STATUS_SUCCESS;
}

rocprofiler_status_t rocprofiler_device_profiling_session_stop(rocprofiler_session_id_t id)
{
	const struct session *session = &sessions[id.handle];
	assert(running[session->agent - agents] == session);
	running[session->agent - agents] = NULL;
	return ROCPROFILER_STATUS_SUCCESS;
}
