// Instructions per cycle of each function's own code, where a profile has both events.
#pragma once

#include "profile/output.h"

#define IPC_LEAST_SAMPLES 20 // Of each event in a function.

struct ipc_sum {
	double weights[2], samples[2]; // Of cycles, and of instructions.
};

struct ipc {
	struct strtab names; // As a tree spells them.
	VEC(struct ipc_sum) sums; // For each of those. Empty if the profile lacks either event.
};

struct ipc ipc_of(const struct profile *profile, bool no_inline);
void ipc_deinit(struct ipc *ipc);

// 0 if there are too few samples to tell.
double ipc_find(const struct ipc *ipc, const char *function);
