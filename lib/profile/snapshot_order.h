// A profile's code, numbered anew so that each row is most like the one before: frames by module
// and address, functions as those frames have them, and stacks depth first. No reader depends on
// it.
#pragma once

#include "profile/profile.h"

struct ordered_code {
	VEC(struct profile_function) functions; // Only those that a frame has.
	VEC(struct profile_frame) frames;
	VEC(struct profile_stack) stacks;
	uint32_t *stack_ids; // For each of the profile's.
};

void ordered_code_init(struct ordered_code *code, const struct profile *profile);
void ordered_code_deinit(struct ordered_code *code);
