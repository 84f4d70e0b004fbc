// Chooses the processes whose descriptors are worth a look. The kernel has no list of a device's
// users, and looking at all of them each second would cost more than the rest of the agent. So new
// processes are looked at often, all others in turn, and both within a share of the CPU.
#pragma once

#include <dirent.h>
#include <stdint.h>

#include "base/vec.h"

struct drm_newcomer {
	uint32_t pid;
	int64_t born, due;
};

// All zeros but the first three is one that has not begun.
struct drm_search {
	void (*look)(void *data, uint32_t pid);
	void *data;
	int64_t share; // New processes and the sweep may each take 1/share of a core.

	int64_t last_step;
	int64_t new_credit, sweep_credit; // CPU time that may be spent.
	uint32_t last_pid; // That the kernel had given out at the last step.
	VEC(struct drm_newcomer) newcomers; // The oldest first.
	DIR *sweep; // /proc, while a sweep is under way.
	int64_t next_sweep;
};

// Calls `look` for some processes. `now` is CLOCK_MONOTONIC.
void drm_search_step(struct drm_search *search, int64_t now);
void drm_search_deinit(struct drm_search *search);
