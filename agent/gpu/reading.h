// A record from a child, taken apart.
#pragma once

#include "agent/gpu/shared.h"

// The texts point into those that were parsed.
struct gpu_reading {
	struct gpu_record record;
	const char *name, *unit, *help, *process, *cgroup;
	const char *labels[2 * GPU_MAX_LABELS + 1]; // Key, value, ..., NULL; in the order of keys.
};

// False if the texts are not laid out as struct gpu_record says.
bool gpu_reading_parse(const struct gpu_record *record, const char *text, struct gpu_reading *out);

// Whether it can go into a snapshot, and on /metrics without spoiling the page.
bool gpu_reading_check(const struct gpu_reading *reading, struct error *err);

// Equal for the readings of one series, whichever source gives them. `gpu` stands for the device.
uint64_t gpu_reading_key(const struct gpu_reading *reading, uint32_t gpu);

// Its name on /metrics, for the caller to free.
NEVER_NULL char *gpu_reading_metric(const struct gpu_reading *reading);
