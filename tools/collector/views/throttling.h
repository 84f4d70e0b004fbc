// How long cgroups were kept off the CPUs by their quotas, from the counter cpu_throttled.
#pragma once

#include "tools/collector/views/steps.h"

// The labels that tell one cgroup's counter from another's. With cgroups of version 1, the path
// alone does not. A counter may lack the last two.
#define THROTTLING_KEYS "host", "cgroup", "unit", "container_id"
#define THROTTLING_KEY_COUNT 4

struct throttled_cgroup {
	const char *values[THROTTLING_KEY_COUNT]; // "" for none.
	VEC(struct profile_point) points;
};

// All zeros, but for the query, is an empty one.
struct throttling {
	const struct query *query;
	struct strtab keys; // The values, with a NUL after each.
	VEC(struct throttled_cgroup) cgroups; // For each of those.
	size_t bytes;
};

void throttling_deinit(struct throttling *throttling);

// Keeps an outline's readings. One that comes twice counts once.
store_profile_visitor throttling_add;

// Adds the readings just outside the query's range, which tell of its first and last moments.
bool throttling_add_edges(struct throttling *throttling, struct error *err);

// The cgroup of a process that has these values, or NULL if it has no readings.
struct throttled_cgroup *throttling_find(struct throttling *throttling,
					 const char *const values[THROTTLING_KEY_COUNT]);

// Its time in each step of the range, which the caller frees; NULL if there was none.
int64_t *throttling_weights(const struct throttling *throttling, struct throttled_cgroup *cgroup,
			    const struct steps *steps);
