// Compiles only if agent/gpu/nvidia/library.h agrees with NVIDIA's header.
#if __has_include(<nvml.h>)
#include <nvml.h>

#include "agent/gpu/nvidia/library.h"
#include "layout.h"

SAME(NV_SUCCESS, NVML_SUCCESS);
SAME(NV_NOT_SUPPORTED, NVML_ERROR_NOT_SUPPORTED);
SAME(NV_NO_PERMISSION, NVML_ERROR_NO_PERMISSION);
SAME(NV_NOT_FOUND, NVML_ERROR_NOT_FOUND);
SAME(NV_INSUFFICIENT_SIZE, NVML_ERROR_INSUFFICIENT_SIZE);
SAME(NV_FUNCTION_NOT_FOUND, NVML_ERROR_FUNCTION_NOT_FOUND);
SAME(NV_DEPRECATED, NVML_ERROR_DEPRECATED);
SAME(NV_CLOCK_SM, NVML_CLOCK_SM);
SAME(NV_CLOCK_MEMORY, NVML_CLOCK_MEM);
SAME(NV_CORRECTED, NVML_MEMORY_ERROR_TYPE_CORRECTED);
SAME(NV_UNCORRECTED, NVML_MEMORY_ERROR_TYPE_UNCORRECTED);
SAME(NV_SINCE_DRIVER_LOAD, NVML_VOLATILE_ECC);
SAME(NV_SENSOR_GPU, NVML_TEMPERATURE_GPU);
SAME(NV_FIELD_MEMORY_TEMPERATURE, NVML_FI_DEV_MEMORY_TEMP);
SAME(NV_VALUE_U32, NVML_VALUE_TYPE_UNSIGNED_INT);
SAME(NV_UNAVAILABLE, NVML_VALUE_NOT_AVAILABLE);
SAME(NV_GPM_VERSION, NVML_GPM_METRICS_GET_VERSION);
SAME(NV_GPM_VERSION, NVML_GPM_SUPPORT_VERSION);
SAME(NV_GPM_ANY, NVML_GPM_METRIC_GRAPHICS_UTIL);
SAME(NV_GPM_SM, NVML_GPM_METRIC_SM_UTIL);
SAME(NV_GPM_OCCUPANCY, NVML_GPM_METRIC_SM_OCCUPANCY);
SAME(NV_GPM_INTEGER, NVML_GPM_METRIC_INTEGER_UTIL);
SAME(NV_GPM_TENSOR, NVML_GPM_METRIC_ANY_TENSOR_UTIL);
SAME(NV_GPM_DRAM, NVML_GPM_METRIC_DRAM_BW_UTIL);
SAME(NV_GPM_FP64, NVML_GPM_METRIC_FP64_UTIL);
SAME(NV_GPM_FP32, NVML_GPM_METRIC_FP32_UTIL);
SAME(NV_GPM_FP16, NVML_GPM_METRIC_FP16_UTIL);
SAME(NV_GPM_PCIE_SENT, NVML_GPM_METRIC_PCIE_TX_PER_SEC);
SAME(NV_GPM_PCIE_RECEIVED, NVML_GPM_METRIC_PCIE_RX_PER_SEC);
SAME(NV_GPM_NVLINK_SENT, NVML_GPM_METRIC_NVLINK_TOTAL_TX_PER_SEC);
SAME(NV_GPM_NVLINK_RECEIVED, NVML_GPM_METRIC_NVLINK_TOTAL_RX_PER_SEC);
SAME(NV_VERSION(struct nv_memory_2, 2), nvmlMemory_v2);
SAME(NV_THROTTLE_BITS, nvmlClocksThrottleReasonSwPowerCap | nvmlClocksThrottleReasonHwSlowdown |
			       nvmlClocksThrottleReasonSwThermalSlowdown |
			       nvmlClocksThrottleReasonHwThermalSlowdown |
			       nvmlClocksThrottleReasonHwPowerBrakeSlowdown);

SAME_SIZE(nv_pci, nvmlPciInfo_t);
SAME_FIELD(nv_pci, domain, nvmlPciInfo_t, domain);
SAME_FIELD(nv_pci, bus, nvmlPciInfo_t, bus);
SAME_FIELD(nv_pci, device, nvmlPciInfo_t, device);
SAME_FIELD(nv_pci, address, nvmlPciInfo_t, busId);

SAME_SIZE(nv_utilization, nvmlUtilization_t);
SAME_FIELD(nv_utilization, gpu, nvmlUtilization_t, gpu);

SAME_SIZE(nv_memory_1, nvmlMemory_t);
SAME_FIELD(nv_memory_1, total, nvmlMemory_t, total);
SAME_FIELD(nv_memory_1, used, nvmlMemory_t, used);

SAME_SIZE(nv_memory_2, nvmlMemory_v2_t);
SAME_FIELD(nv_memory_2, version, nvmlMemory_v2_t, version);
SAME_FIELD(nv_memory_2, total, nvmlMemory_v2_t, total);
SAME_FIELD(nv_memory_2, used, nvmlMemory_v2_t, used);

SAME_SIZE(nv_field, nvmlFieldValue_t);
SAME_FIELD(nv_field, id, nvmlFieldValue_t, fieldId);
SAME_FIELD(nv_field, type, nvmlFieldValue_t, valueType);
SAME_FIELD(nv_field, status, nvmlFieldValue_t, nvmlReturn);
SAME_FIELD(nv_field, value.u32, nvmlFieldValue_t, value.uiVal);

SAME_SIZE(nv_process, nvmlProcessInfo_v2_t);
SAME_FIELD(nv_process, pid, nvmlProcessInfo_v2_t, pid);
SAME_FIELD(nv_process, bytes, nvmlProcessInfo_v2_t, usedGpuMemory);
SAME_SIZE(nv_process, nvmlProcessInfo_t);

SAME_SIZE(nv_process_sample, nvmlProcessUtilizationSample_t);
SAME_FIELD(nv_process_sample, pid, nvmlProcessUtilizationSample_t, pid);
SAME_FIELD(nv_process_sample, microseconds, nvmlProcessUtilizationSample_t, timeStamp);
SAME_FIELD(nv_process_sample, sm, nvmlProcessUtilizationSample_t, smUtil);

SAME_SIZE(nv_attributes, nvmlDeviceAttributes_t);
SAME_FIELD(nv_attributes, gpu_slices, nvmlDeviceAttributes_t, gpuInstanceSliceCount);

SAME_SIZE(nv_gpm_support, nvmlGpmSupport_t);
SAME_FIELD(nv_gpm_support, version, nvmlGpmSupport_t, version);
SAME_FIELD(nv_gpm_support, supported, nvmlGpmSupport_t, isSupportedDevice);

SAME_SIZE(nv_gpm_metric, nvmlGpmMetric_t);
SAME_FIELD(nv_gpm_metric, id, nvmlGpmMetric_t, metricId);
SAME_FIELD(nv_gpm_metric, status, nvmlGpmMetric_t, nvmlReturn);
SAME_FIELD(nv_gpm_metric, value, nvmlGpmMetric_t, value);

SAME_FIELD(nv_gpm_request, version, nvmlGpmMetricsGet_t, version);
SAME_FIELD(nv_gpm_request, count, nvmlGpmMetricsGet_t, numMetrics);
SAME_FIELD(nv_gpm_request, earlier, nvmlGpmMetricsGet_t, sample1);
SAME_FIELD(nv_gpm_request, later, nvmlGpmMetricsGet_t, sample2);
SAME_FIELD(nv_gpm_request, metrics[0], nvmlGpmMetricsGet_t, metrics[0]);
SAME(sizeof(struct nv_gpm_request) >= sizeof(nvmlGpmMetricsGet_t), 1);

#ifdef nvmlTemperature_v1
SAME_SIZE(nv_temperature, nvmlTemperature_t);
SAME_FIELD(nv_temperature, version, nvmlTemperature_t, version);
SAME_FIELD(nv_temperature, sensor, nvmlTemperature_t, sensorType);
SAME_FIELD(nv_temperature, celsius, nvmlTemperature_t, temperature);
SAME(NV_VERSION(struct nv_temperature, 1), nvmlTemperature_v1);
#endif
#endif
