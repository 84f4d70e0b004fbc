#include "agent/gpu/sources.h"

#include <stddef.h>

const struct gpu_builtin *const gpu_builtins[] = { &gpu_amd, &gpu_nvidia, &gpu_drm, &gpu_counters,
						   NULL };

// These names and units are stored in snapshots, so they never change.
const struct perfsnap_metric gpu_metrics[GPU_METRIC_COUNT] = {
	[GPU_UTILIZATION] = { "gpu_utilization", "percent", "How busy the GPU is." },
	[GPU_MEMORY_USED] = { "gpu_memory_used", "bytes", "GPU memory in use." },
	[GPU_MEMORY_TOTAL] = { "gpu_memory_total", "bytes", "The size of the GPU's memory." },
	[GPU_POWER] = { "gpu_power", "watts", "The power that the GPU draws." },
	[GPU_TEMPERATURE] = { "gpu_temperature", "celsius", "The temperature at a GPU's sensor." },
	[GPU_CLOCK] = { "gpu_clock", "hertz", "The frequency of a GPU's clock." },
	[GPU_ECC_ERRORS] = { "gpu_ecc_errors", "count", "ECC errors since the driver was loaded.",
			     PERFSNAP_METRIC_CUMULATIVE },
	[GPU_THROTTLED] = { "gpu_throttled", "count", "1 while the GPU is throttled, or else 0." },
	[GPU_THROTTLE_REASONS] = { "gpu_throttle_reasons", "count",
				   "The firmware's throttle bits, whose meaning depends on the "
				   "chip." },
	[GPU_PROCESS_MEMORY] = { "gpu_process_memory", "bytes",
				 "GPU memory that a process holds." },
	[GPU_PROCESS_UTILIZATION] = { "gpu_process_utilization", "percent",
				      "How busy a process keeps the GPU." },
};
