// The sources that are built in, and the metrics that they have in common.
#pragma once

#include "agent/gpu/builtin.h"

extern const struct gpu_builtin gpu_amd, gpu_nvidia, gpu_drm, gpu_counters;

// Ends with NULL. Where two give the same series of one GPU, the earlier one's is kept.
extern const struct gpu_builtin *const gpu_builtins[];

enum gpu_metric_id {
	GPU_UTILIZATION,
	GPU_MEMORY_USED,
	GPU_MEMORY_TOTAL,
	GPU_POWER,
	GPU_TEMPERATURE,
	GPU_CLOCK,
	GPU_ECC_ERRORS,
	GPU_THROTTLED,
	GPU_THROTTLE_REASONS,
	GPU_PROCESS_MEMORY, // For every process that holds the GPU, even at 0.
	GPU_PROCESS_UTILIZATION,
	GPU_METRIC_COUNT,
};

extern const struct perfsnap_metric gpu_metrics[GPU_METRIC_COUNT];
