// The GPUs that any source has seen, so that all give one GPU the same labels.
#pragma once

#include "agent/gpu/shared.h"
#include "base/vec.h"

#define GPU_MAX_KNOWN 256

struct gpu_known {
	struct gpu_device device;
	uint32_t namer; // The rank of the source that gave the model.
	char number[12]; // Among its vendor's, in the order of their addresses.
};

// A GPU is never removed, so the loss of one does not change the numbers of the others.
typedef VEC(struct gpu_known) gpu_roster;

// Returns the position from 1, or 0 if the device is malformed or finds no room. It takes a copy,
// which the child cannot change once it is checked.
uint32_t gpu_roster_add(gpu_roster *roster, struct gpu_device device, uint32_t rank);
