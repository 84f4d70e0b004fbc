// The memory that the agent shares with one child. Both are the same binary, so it has no version.
// A vendor's library may scribble on it: the agent checks whatever it reads back.
#pragma once

#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/mem.h"
#include "include/perfsnap/plugin.h"

#define GPU_SHARED_FD 3 // In the child.
#define GPU_EXIT_ABSENT 69 // The child's exit status when its source has nothing to read.
#define GPU_EXIT_FAILED 75 // And when it could not be opened.
#define GPU_RING_BYTES MIB // A power of two.
#define GPU_MAX_OPTION_BYTES (16 * KIB)

#define GPU_MAX_NAME 63
#define GPU_MAX_UNIT 23
#define GPU_MAX_HELP 127
#define GPU_MAX_LABELS 4
#define GPU_MAX_LABEL_BYTES 160
#define GPU_MAX_TEXT (PATH_MAX + KIB) // Of one record, most of it for a cgroup's path.

enum gpu_record_flag { GPU_CUMULATIVE = 1, GPU_FREQUENT = 2, GPU_WARNING = 4 };

// Each record says all there is to know of its series, so that the two sides share no table in
// which series would have to be retired. Texts follow it, each with its NUL: the name, the unit,
// the help, the process's name and its cgroup, and then the labels' keys and values. A warning has
// only its message.
struct gpu_record {
	int64_t time; // CLOCK_MONOTONIC
	double value;
	uint32_t device, pid; // pid is 0 for the whole device.
	uint32_t flags, text_size;
};

struct gpu_device {
	char pci[48], vendor[32], model[96];
};

// Cautions for the probes that are asked once a round are kept as if for one more device.
#define GPU_ALL_DEVICES PERFSNAP_MAX_DEVICES

// What the agent has learned from the ends of earlier children.
struct gpu_cautions {
	bool restarted, open_by_fallback;
	struct gpu_device_cautions {
		uint32_t by_fallback; // A bit for each probe, as is resting.
		uint32_t resting; // Not to be asked until rest_end.
		int64_t rest_end;
	} devices[GPU_ALL_DEVICES + 1];
};

struct gpu_settings {
	int64_t frequent_period, period;
	uint32_t builtin; // From 1, a position in gpu_builtins; or 0 for the plug-in.
	char plugin[PATH_MAX];
	char options[GPU_MAX_OPTION_BYTES]; // Key, value, ..., each with its NUL, and an empty key.
};

enum gpu_activity { GPU_IDLE, GPU_OPENING, GPU_READING };
enum gpu_way { GPU_WAY_FIRST, GPU_WAY_FALLBACK, GPU_WAY_ONLY };

// What the child is doing, which tells the agent what to blame.
struct gpu_call {
	uint32_t activity, way, device, probe;
	char name[48];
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
	_Atomic uint32_t opened; // Set after the explanation.
	char explanation[512];
	struct gpu_counts counts;
	_Atomic uint32_t device_count;
	struct gpu_device devices[PERFSNAP_MAX_DEVICES];

	_Atomic uint32_t head, tail; // The child writes at head, and the agent reads at tail.
	uint8_t ring[GPU_RING_BYTES];
};
