// Stands for AMD's headers where ROCm is not installed. It has the names that we use, and makes no
// claim to AMD's layouts. With TEST_ROCM_INCLUDE the tests take the real ones instead.
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
	uint64_t handle;
} hsa_agent_t, rocprofiler_agent_id_t, rocprofiler_context_id_t, rocprofiler_buffer_id_t,
	rocprofiler_counter_id_t, rocprofiler_counter_config_id_t, rocprofiler_session_id_t,
	rocprofiler_user_data_t;

typedef enum { HSA_STATUS_SUCCESS, HSA_STATUS_ERROR_OUT_OF_RESOURCES = 0x1008 } hsa_status_t;
typedef enum { HSA_DEVICE_TYPE_CPU, HSA_DEVICE_TYPE_GPU } hsa_device_type_t;
typedef enum {
	HSA_AGENT_INFO_NAME = 0,
	HSA_AGENT_INFO_DEVICE = 17,
	HSA_AMD_AGENT_INFO_BDFID = 0xa006,
	HSA_AMD_AGENT_INFO_DOMAIN = 0xa00f,
} hsa_agent_info_t;

hsa_status_t hsa_init(void);
hsa_status_t hsa_iterate_agents(hsa_status_t (*visit)(hsa_agent_t, void *), void *data);
hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t key, void *value);

typedef enum {
	ROCPROFILER_STATUS_SUCCESS,
	ROCPROFILER_STATUS_ERROR,
	ROCPROFILER_STATUS_ERROR_OUT_OF_RESOURCES,
	ROCPROFILER_STATUS_ERROR_EXCEEDS_HW_LIMIT,
	ROCPROFILER_STATUS_ERROR_AGENT_ARCH_NOT_SUPPORTED,
} rocprofiler_status_t;

// The v2 interface.

typedef struct {
	const char *name, *description, *expression;
	uint32_t instances_count;
	const char *block_name;
	uint32_t block_counters;
} rocprofiler_counter_info_t;

typedef struct {
	char metric_name[64];
	struct {
		double value;
	} value;
} rocprofiler_device_profile_metric_t;

typedef int (*rocprofiler_counters_info_callback_t)(rocprofiler_counter_info_t, const char *,
						    uint32_t);

rocprofiler_status_t rocprofiler_initialize(void);
const char *rocprofiler_error_str(rocprofiler_status_t);
rocprofiler_status_t rocprofiler_iterate_counters(rocprofiler_counters_info_callback_t);
rocprofiler_status_t rocprofiler_device_profiling_session_create(const char **, uint64_t,
								 rocprofiler_session_id_t *, int,
								 int);
rocprofiler_status_t rocprofiler_device_profiling_session_start(rocprofiler_session_id_t);
rocprofiler_status_t rocprofiler_device_profiling_session_stop(rocprofiler_session_id_t);
rocprofiler_status_t
rocprofiler_device_profiling_session_poll(rocprofiler_session_id_t,
					  rocprofiler_device_profile_metric_t *);

// The SDK.

typedef enum { ROCPROFILER_AGENT_INFO_VERSION_0 = 1 } rocprofiler_agent_version_t;
typedef enum { ROCPROFILER_COUNTER_INFO_VERSION_0 = 1 } rocprofiler_counter_info_version_id_t;
typedef enum { ROCPROFILER_COUNTER_FLAG_NONE } rocprofiler_counter_flag_t;
typedef uint64_t rocprofiler_counter_instance_id_t;

typedef struct {
	rocprofiler_agent_id_t id;
	enum { ROCPROFILER_AGENT_TYPE_CPU = 1, ROCPROFILER_AGENT_TYPE_GPU } type;
	uint32_t location_id, domain;
} rocprofiler_agent_v0_t;

typedef struct {
	const char *name, *block, *expression;
} rocprofiler_counter_info_v0_t;

typedef struct {
	rocprofiler_counter_instance_id_t id;
	double counter_value;
} rocprofiler_counter_record_t;

typedef struct {
	const char *name;
} rocprofiler_client_id_t;

typedef void (*rocprofiler_client_finalize_t)(rocprofiler_client_id_t);

typedef struct {
	size_t size;
	int (*initialize)(rocprofiler_client_finalize_t, void *);
	void *tool_data;
} rocprofiler_tool_configure_result_t;

typedef rocprofiler_tool_configure_result_t *(*rocprofiler_configure_func_t)(
	uint32_t, const char *, uint32_t, rocprofiler_client_id_t *);
typedef rocprofiler_status_t (*rocprofiler_query_available_agents_cb_t)(rocprofiler_agent_version_t,
									const void **, size_t,
									void *);
typedef rocprofiler_status_t (*rocprofiler_available_counters_cb_t)(rocprofiler_agent_id_t,
								    rocprofiler_counter_id_t *,
								    size_t, void *);
typedef rocprofiler_status_t (*rocprofiler_device_counting_agent_cb_t)(
	rocprofiler_context_id_t, rocprofiler_counter_config_id_t);
typedef void (*rocprofiler_device_counting_service_cb_t)(rocprofiler_context_id_t,
							 rocprofiler_agent_id_t,
							 rocprofiler_device_counting_agent_cb_t,
							 void *);

rocprofiler_status_t rocprofiler_force_configure(rocprofiler_configure_func_t);
rocprofiler_status_t rocprofiler_query_available_agents(rocprofiler_agent_version_t,
							rocprofiler_query_available_agents_cb_t,
							size_t, void *);
rocprofiler_status_t rocprofiler_create_context(rocprofiler_context_id_t *);
rocprofiler_status_t rocprofiler_start_context(rocprofiler_context_id_t);
rocprofiler_status_t rocprofiler_stop_context(rocprofiler_context_id_t);
rocprofiler_status_t
rocprofiler_configure_device_counting_service(rocprofiler_context_id_t, rocprofiler_buffer_id_t,
					      rocprofiler_agent_id_t,
					      rocprofiler_device_counting_service_cb_t, void *);
rocprofiler_status_t
rocprofiler_iterate_agent_supported_counters(rocprofiler_agent_id_t,
					     rocprofiler_available_counters_cb_t, void *);
rocprofiler_status_t rocprofiler_query_counter_info(rocprofiler_counter_id_t,
						    rocprofiler_counter_info_version_id_t, void *);
rocprofiler_status_t rocprofiler_create_counter_config(rocprofiler_agent_id_t,
						       rocprofiler_counter_id_t *, size_t,
						       rocprofiler_counter_config_id_t *);
rocprofiler_status_t rocprofiler_destroy_counter_config(rocprofiler_counter_config_id_t);
rocprofiler_status_t rocprofiler_sample_device_counting_service(rocprofiler_context_id_t,
								rocprofiler_user_data_t,
								rocprofiler_counter_flag_t,
								rocprofiler_counter_record_t *,
								size_t *);
rocprofiler_status_t rocprofiler_query_record_counter_id(rocprofiler_counter_instance_id_t,
							 rocprofiler_counter_id_t *);
