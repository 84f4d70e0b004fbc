// Corrects the losses that are counted over samples, once some samples have been left out.
#pragma once

#include "profile/profile.h"

// Sets "truncated_stacks" and "unnamed_frames" from the samples that the profile has now.
void recount_stack_losses(struct profile *profile);
