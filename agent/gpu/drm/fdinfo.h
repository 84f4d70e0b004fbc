// The usage that a DRM driver gives in /proc/PID/fdinfo/FD, as Linux's drm-usage-stats defines it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define DRM_MAX_ENGINES 16

// A group of like engines. A driver gives its busy time, or its busy cycles and their measure.
struct drm_engine {
	char name[24];
	bool has_time;
	uint64_t time, cycles, total_cycles, max_hertz, capacity;
};

struct drm_usage {
	char pci[16]; // Empty off that bus.
	bool has_id;
	uint64_t id; // The same in every copy of the descriptor.
	uint64_t bytes; // In the GPU's own memory, or if it has none, in the system's.
	uint32_t engine_count;
	struct drm_engine engines[DRM_MAX_ENGINES];
};

// Overwrites the text. False if it is not a DRM client's.
bool drm_usage_parse(char *text, struct drm_usage *usage);

// The share of an engine group that a client took, from 0 to 1, in the `elapsed` nanoseconds since
// `before`. A counter may step back for a while; it is then set to its former value.
double drm_engine_share(struct drm_engine *now, const struct drm_usage *before, int64_t elapsed);
