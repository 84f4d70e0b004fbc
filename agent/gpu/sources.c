#include "agent/gpu/sources.h"

const struct gpu_source_ops *const gpu_sources[GPU_SOURCE_COUNT] = {
	[GPU_SOURCE_AMD] = &gpu_amd_ops,
};

// These names and units are stored in snapshots, so they never change.
const struct gpu_metric gpu_metrics[GPU_METRIC_COUNT] = {
	[GPU_UTILIZATION] = { "gpu_utilization", "percent", "How busy the GPU is." },
	[GPU_MEMORY_USED] = { "gpu_memory_used", "bytes", "GPU memory in use." },
	[GPU_MEMORY_TOTAL] = { "gpu_memory_total", "bytes", "The size of the GPU's memory." },
	[GPU_POWER] = { "gpu_power", "watts", "The power that the GPU draws." },
	[GPU_TEMPERATURE] = { "gpu_temperature", "celsius", "The temperature at a GPU's sensor." },
	[GPU_CLOCK] = { "gpu_clock", "hertz", "The frequency of a GPU's clock." },
	[GPU_ECC_ERRORS] = { "gpu_ecc_errors", "count", "ECC errors since the driver was loaded.",
			     .cumulative = 1 },
	[GPU_THROTTLED] = { "gpu_throttled", "count", "1 while the GPU is throttled, or else 0." },
	[GPU_THROTTLE_REASONS] = { "gpu_throttle_reasons", "count",
				   "The firmware's throttle bits, whose meaning depends on the "
				   "chip." },
};
