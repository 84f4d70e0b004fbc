// Samples with equal keys differ only in time and size, and may be added up.
#pragma once

#include "profile/profile.h"

struct sample_key {
	uint32_t event, thread, stack, labels;
	uint32_t negative; // A count has no sign of its own, and takes its weight's.
};

static inline struct sample_key sample_key_of(const struct profile_sample *sample)
{
	return (struct sample_key){ sample->event, sample->thread, sample->stack, sample->labels,
				    sample->weight < 0 };
}

// The sums stop at the ends of their ranges.
static inline void sample_add(struct profile_sample *sum, const struct profile_sample *more)
{
	if (__builtin_add_overflow(sum->weight, more->weight, &sum->weight))
		sum->weight = more->weight < 0 ? INT64_MIN : INT64_MAX;
	if (__builtin_add_overflow(sum->count, more->count, &sum->count))
		sum->count = UINT64_MAX;
}
