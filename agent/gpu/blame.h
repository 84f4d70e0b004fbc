// Decides, from how a child ended, what the next one avoids and how soon it starts.
#pragma once

#include "agent/gpu/shared.h"
#include "base/clock.h"

#define GPU_FIRST_DELAY (250 * MILLISECOND)
#define GPU_LONGEST_DELAY MINUTE
#define GPU_FIRST_REST MINUTE
#define GPU_LONGEST_REST HOUR

enum gpu_ending {
	GPU_ENDED_FROM_OUTSIDE, // Killed or stopped, or never started: no call is to blame.
	GPU_CRASHED,
	GPU_HUNG,
};

// All zeros is a clean record.
struct gpu_blame {
	struct gpu_cautions cautions;
	int64_t delay;
	int64_t crashes[GPU_ALL_DEVICES + 1]; // When each was last forgiven a crash, or 0.
	int64_t rests[GPU_ALL_DEVICES + 1]; // The length of each device's latest rest.
};

struct gpu_verdict {
	int64_t delay; // Before the next child starts.
	char text[96]; // What happens now, for the log.
};

// `started` and `now` are the CLOCK_MONOTONIC times of the child's start and end.
struct gpu_verdict gpu_blame(struct gpu_blame *blame, enum gpu_ending ending, struct gpu_call call,
			     int64_t started, int64_t now);
