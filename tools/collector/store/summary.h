// A counter's readings by step.
//
// In a rollup, a series has one point a step: a gauge's mean or a cumulative counter's last
// reading. Three series follow it, with one label more, and give each step's count, minimum and
// maximum.
#pragma once

#include "profile/profile.h"

// One reading, or those of one step.
struct summary {
	int64_t time, latest;
	double sum, min, max, last;
	uint64_t count;
};

typedef VEC(struct summary) summary_list;

// Adds the readings of the profile's series number `at`. With a step of 0 each stays as it is.
void summary_add_series(summary_list *list, int64_t step, const struct profile *profile, size_t at);
// How many series, from that one on, are about one counter: 1, or 4 in a rollup.
size_t summary_width(const struct profile *profile, size_t at);

// Puts them in order, and with a step leaves one for each.
void summary_settle(summary_list *list, int64_t step);

static inline double summary_value(const struct summary *summary, bool cumulative)
{
	return cumulative ? summary->last : summary->sum / (double)summary->count;
}

// Adds the four series of a rollup. `model` has no points. No time is earlier than `first`.
void summary_write(const summary_list *list, const struct profile_series *model, int64_t first,
		   struct profile *profile);

// Leaves only the first of each four, for a reader that does not know of the others.
void summary_drop_details(struct profile *profile);
