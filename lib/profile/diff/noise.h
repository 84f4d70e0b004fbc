// How much growth noise could explain: sampling's, and what replicas and slices of time show.
#pragma once

#include "profile/diff/state.h"

#define NOISE_FALSE_ALARMS 0.01 // The chance that noise passes for growth, in a whole diff.

// The diff's total_margin and speed_variance. Returns whether anything but sampling could be
// measured.
bool noise_judge_total(struct diff *diff);

// The margin and noise of each function, against the steady nodes. Functions narrower than `least`,
// an amount, are judged by sampling alone.
void noise_judge_functions(struct diff *diff, double least);

// The value that Student's t passes with this chance; for a freedom of 4 or more.
double noise_critical_value(double chance, double freedom);
