// What a source that comes with the agent has beyond a plug-in: flags, and a test of whether to
// start it. It runs in a child like any other, through the same interface.
#pragma once

#include "base/error.h"
#include "include/perfsnap/plugin.h"

#define GPU_MAX_FLAGS 4

// A flag of the agent, whose text the source gets as an option.
struct gpu_flag {
	const char *name, *key; // "rocm-smi-library" and "library".
	const char *placeholder, *help;
	bool repeatable; // The values are joined with commas.
	bool required; // The source runs only if this is given.
	// May be NULL. Runs in the agent as it starts, which a refusal ends.
	bool (*check)(const char *value, struct error *err);
};

struct gpu_builtin {
	const char *name; // In the log: "reading 8 AMD GPUs", "the AMD GPU reader hung".
	const struct perfsnap_source *source;
	// In the agent, so it must not wait for a driver: how many devices there seem to be. A
	// child runs while that is not 0, and is replaced when it changes. A child runs regardless
	// if one of the flags is given.
	uint32_t (*detect)(void);
	struct gpu_flag flags[GPU_MAX_FLAGS]; // Unused ones have no name.
};
