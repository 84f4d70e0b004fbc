// Follows a wait's wakers to the thread that held it up, and puts that thread's stack on top of the
// wait's. See docs/waiting.md.
#pragma once

#include "profile/tasks.h"

#define BLAME_MARKER "[waiting on " // Then the name of a process, and "]".
#define BLAME_MAX_CHAIN 32 // Threads. The last is blamed for what it waited for in turn.

// Labels of a wait that has been followed: the thread at the end of the chain.
#define BLAME_PROCESS "blocker"
#define BLAME_PID "blocker_pid"
#define BLAME_TID "blocker_tid"

struct blame {
	struct profile *profile; // It gains stacks and labels.
	const struct tasks *tasks;
	// Takes the parts, whose weights add up to that of the wait. False stops the work.
	bool (*take)(void *context, struct profile_sample part);
	void *context;

	// All zeros at first.
	uint64_t steps; // A measure of the work done.
	struct map markers, grafts, labels;
	VEC(uint32_t) frames;
};

void blame_deinit(struct blame *blame);

// Divides what lies in [start, end) of a wait by its causes. False is from take().
bool blame_wait(struct blame *blame, const struct profile_sample *wait, int64_t start, int64_t end);
