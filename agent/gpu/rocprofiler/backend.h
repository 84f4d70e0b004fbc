// What the source of AMD's hardware counters needs of either of rocprofiler's interfaces.
#pragma once

#include "agent/gpu/rocprofiler/catalog.h"

#define COUNTERS_MAX 64 // That the user may ask for.
#define COUNTERS_MAX_UNITS 128
#define COUNTERS_NO_RUNTIME \
	"the ROCm runtime did not start (HSA status %#x): it needs /dev/kfd and /dev/dri"

// A GPU, or a partition of one, as the ROCm runtime numbers them.
struct counters_unit {
	uint32_t domain, location; // Bus, device and function, as PCI packs them.
};

// Counters that the hardware takes at the same time.
struct counters_set {
	uint32_t count;
	const struct counter *members[COUNTERS_MAX];
	uint64_t handle; // The backend's.
};

// A counter has a value for each instance of its block, unless its formula joins them.
struct counters_value {
	double sum;
	uint32_t instances;
};

// A process has one backend, once, since the ROCm runtime does not start twice.
struct counters_backend {
	const char *name;
	// Its values are totals over all the times that a set ran, not over the last.
	bool accumulates;

	// `library` may be NULL. ENOENT means that there is no use in trying again.
	bool (*open)(const char *library, struct counters_unit units[COUNTERS_MAX_UNITS],
		     uint32_t *unit_count, struct error *err);
	bool (*list)(uint32_t unit, struct counter_catalog *catalog, struct error *err);
	bool (*fits)(uint32_t unit, const struct counter_catalog *catalog,
		     const struct counters_set *set);
	bool (*create)(uint32_t unit, struct counters_set *set, struct error *err);

	// One set of a unit runs at a time. `values` start as zeros, in the order of the members.
	bool (*start)(uint32_t unit, const struct counters_set *set, struct error *err);
	bool (*read)(uint32_t unit, const struct counters_set *set, struct counters_value *values,
		     struct error *err);
	void (*stop)(uint32_t unit, const struct counters_set *set);
};

extern const struct counters_backend counters_v2;
