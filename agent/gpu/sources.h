// The sources that are built in, and the metrics that they have in common.
#pragma once

#include "agent/gpu/source.h"

enum gpu_source { GPU_SOURCE_AMD, GPU_SOURCE_COUNT };

extern const struct gpu_source_ops gpu_amd_ops;
extern const struct gpu_source_ops *const gpu_sources[GPU_SOURCE_COUNT];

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
	GPU_METRIC_COUNT,
};

extern const struct gpu_metric gpu_metrics[GPU_METRIC_COUNT];
