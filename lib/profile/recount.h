// Corrects the losses that are counted over samples, once some samples have been left out.
#pragma once

#include "profile/profile.h"

struct stack_flaws {
	uint64_t samples, truncated_stacks;
	uint64_t frames, unnamed_frames; // Without inlined ones.
};

// Over the samples that the profile has now.
struct stack_flaws recount_stack_flaws(const struct profile *profile);

// Sets "truncated_stacks" and "unnamed_frames" from the samples that the profile has now.
void recount_stack_losses(struct profile *profile);
