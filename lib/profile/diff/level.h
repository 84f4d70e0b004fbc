// Levels runs that met the machine at different speeds.
//
// A busy neighbour slows some functions more than others. The runs of one side did the same work,
// so they show how each function's share moves with the speed. Taking that out leaves a drift that
// is one factor for all.
#pragma once

#include "profile/diff/state.h"

// The weights as they were recorded. All zeros is ready for use.
struct level {
	struct level_node *nodes;
	float *cells;
};

// Rewrites the diff's weights as if each run had the after side's mean speed, up to the drift.
// Speed is measured by the steady nodes. Returns false, and changes nothing, unless there are runs
// that differ in speed.
bool level_runs(struct level *level, struct diff *diff);

// Sets what is expected of each function, puts the recorded weights back, and frees their copy.
void level_finish(struct level *level, struct diff *diff);

// What it costs a function to have its share fitted.
struct level_cost {
	double variance; // The factor by which that of its growth rises.
	double residuals; // The part of their variance that the fit leaves, and of their freedom.
};

struct level_cost level_cost(const struct diff *diff, const double *weights,
			     const double *variances);
