// Finds the stacks that pass through a function, as a person would name it. See docs/waiting.md.
#pragma once

#include "profile/profile.h"

#define FUNCTION_MATCH_MAX_BYTES 1024 // Of what is asked for.

// For each stack of the profile, its innermost frame that matches, or 0. The caller frees it.
NEVER_NULL uint32_t *function_match_stacks(const struct profile *profile, const char *wanted);

// Appends a few names, in quotes, from the stacks that have a weight: those that are most like
// `wanted`, or else the heaviest. Returns whether they are like it. `weights` has one for each
// stack, and is spoilt.
bool function_match_suggest(const struct profile *profile, double *weights, const char *wanted,
			    struct buf *out);
