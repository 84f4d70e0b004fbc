// The SDK's headers, with the names that ROCm 7 gave things.
#pragma once

#include <hsa/hsa.h>
#include <rocprofiler-sdk/agent.h>
#include <rocprofiler-sdk/context.h>
#include <rocprofiler-sdk/counters.h>
#include <rocprofiler-sdk/device_counting_service.h>
#include <rocprofiler-sdk/registration.h>

#if __has_include(<rocprofiler-sdk/counter_config.h>)
#include <rocprofiler-sdk/counter_config.h>
#else // The names before ROCm 7.
#include <rocprofiler-sdk/profile_config.h>
#define rocprofiler_counter_config_id_t rocprofiler_profile_config_id_t
#define rocprofiler_counter_record_t rocprofiler_record_counter_t
#define rocprofiler_create_counter_config rocprofiler_create_profile_config
#define rocprofiler_destroy_counter_config rocprofiler_destroy_profile_config
#define rocprofiler_device_counting_agent_cb_t rocprofiler_agent_set_profile_callback_t
#define rocprofiler_device_counting_service_cb_t rocprofiler_device_counting_service_callback_t
#endif

// Its own header brings in all of HIP's.
const char *rocprofiler_get_status_string(rocprofiler_status_t status);
