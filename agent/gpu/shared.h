// The memory that the agent shares with one child. Both are the same binary, so it has no version.
// A vendor's library may scribble on it: the agent checks whatever it reads back.
#pragma once

#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "agent/gpu/source.h"

#define GPU_SHARED_FD 3 // In the child.
#define GPU_EXIT_ABSENT 69 // The child's exit status when its source has nothing to read.
#define GPU_MAX_SERIES 2048
#define GPU_RING_READINGS 8192 // A power of two.

// Unused bytes are zero, so equal series compare equal.
struct gpu_series_info {
	char name[48], unit[16], help[112];
	char labels[256]; // Key, value, ..., each with its NUL.
	uint8_t cumulative, frequent;
};

struct gpu_reading {
	int64_t time; // CLOCK_MONOTONIC
	double value;
	uint32_t series; // Position in the table, from 1.
};

// What the agent has learned from the ends of earlier children.
struct gpu_cautions {
	bool restarted, open_by_fallback;
	struct gpu_device_cautions {
		uint32_t by_fallback; // A bit for each probe, as is resting.
		uint32_t resting; // Not to be asked until rest_end.
		int64_t rest_end;
	} devices[GPU_MAX_DEVICES];
};

struct gpu_settings {
	int64_t frequent_period, period;
	char library[PATH_MAX];
};

enum gpu_activity { GPU_IDLE, GPU_OPENING, GPU_READING };

// What the child is doing, which tells the agent what to blame.
struct gpu_call {
	uint32_t activity, way, device, probe;
	char name[32];
};

struct gpu_counts {
	_Atomic uint32_t dropped, failed, by_fallback; // The agent takes them, leaving 0.
};

struct gpu_shared {
	// Written by the agent before the child starts.
	struct gpu_settings settings;
	struct gpu_cautions cautions;

	// Written by the child.
	struct gpu_call call;
	_Atomic uint32_t progress; // Changes with every call and every wake-up.
	_Atomic uint32_t device_count; // Set once the source is open, after the explanation.
	char explanation[512];
	struct gpu_counts counts;
	_Atomic uint32_t series_count;

	_Atomic uint32_t head, tail; // The child writes at head, and the agent reads at tail.
	struct gpu_reading ring[GPU_RING_READINGS];
	struct gpu_series_info series[GPU_MAX_SERIES];
};
