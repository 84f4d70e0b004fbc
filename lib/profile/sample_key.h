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
