// Which samples and which binary a compiler's profile is made of.
#pragma once

#include "profile/measure.h"

struct pgo_choice {
	struct measure measure;
	bool *modules; // For each of the profile's: whether it is a build of the binary.
	struct buf description; // One line that names the builds.
};

// Fails with EINVAL, and lists what there is, unless the options leave one binary that has lines.
// Call pgo_choice_deinit() even after a failure.
bool pgo_choose(struct pgo_choice *choice, const struct profile *profile,
		const struct output_options *options, bool go, struct error *err);
void pgo_choice_deinit(struct pgo_choice *choice);

// In samples at the base rate; 0 for one that is left out.
static inline double pgo_sample_value(const struct pgo_choice *choice,
				      const struct profile_sample *sample)
{
	return choice->measure.shown[sample->event] && sample->weight > 0
		       ? (double)measure_sample(&choice->measure, sample)
		       : 0;
}
