// The change that most functions share, and the part of the profile that it is measured by.
#pragma once

#include "profile/diff/state.h"

// Sets the diff's drift and scatter, and which nodes are steady. `real` says that the total moved
// by more than a machine's speed does, so that even a small part that stood still is the yardstick.
void drift_find(struct diff *diff, bool real);

// Measures it again, without what the functions that regressed or improved run or call.
void drift_refine(struct diff *diff);

// The part of the drift that may be none of the machine's, as a fraction with the drift's sign. It
// is 0 unless the functions disagree about the drift while the runs of each side agree on their
// speed. The arguments are those of the steady nodes.
double drift_doubt(const struct diff *diff, const double *weights, const double *variances);
