// Finds the waits that --while-waiting-in asks about, or says why there are none.
#pragma once

#include "profile/view.h"

typedef VEC(const struct profile_sample *) wait_list;

// Fills an empty list with those in the view's function that its selector and min_wait take, and
// tells of them in the profile's first notice. Fails with ENOENT if there are none.
bool waiters_find(struct profile *profile, const struct view *view, wait_list *waits,
		  struct error *err);

// A flame graph has the blocker's stack far from its root, so a second notice names the largest.
void waiters_tell_cause(struct profile *profile);
