// Chooses the processes whose descriptors are worth a look. The kernel has no list of a device's
// users, and looking at all of them each second would cost more than the rest of the agent. So new
// processes are looked at often, all others in turn, and both within a share of the CPU.
#pragma once

#include <stdint.h>

#include "base/vec.h"

struct drm_candidate {
	uint32_t pid;
	int64_t born, due; // Both 0 once it is no longer new.
};

// All zeros is one that has not begun.
struct drm_search {
	VEC(struct drm_candidate) processes; // In the order of their pids.
	int64_t last_step, next_listing, next_sweep;
	int64_t new_credit, sweep_credit; // CPU time that may be spent.
	uint32_t sweep_cursor; // The pid to go on from.
};

// Calls `look` for some processes. `now` is CLOCK_MONOTONIC.
void drm_search_step(struct drm_search *search, int64_t now, void (*look)(void *data, uint32_t pid),
		     void *data);
void drm_search_deinit(struct drm_search *search);
