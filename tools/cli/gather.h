// Makes one profile of convert's inputs, through a view, and counts no sample twice: a snapshot
// that comes again is left out, and so is a copy that overlaps a regular snapshot of its host.
#pragma once

#include "profile/view.h"

struct gather;

// `filters` says that the view can leave samples out. Without that, a lone input is kept as it is.
NEVER_NULL struct gather *gather_create(const struct view *view, bool filters);
void gather_destroy(struct gather *gather); // Accepts NULL.

static inline void gather_release(struct gather **gather)
{
	gather_destroy(*gather);
}

// Takes the profile. After a failure, the gather is good only for gather_destroy().
bool gather_add(struct gather *gather, struct profile *profile, struct error *err);

// Call it once. The caller owns *result, which is NULL if nothing was added.
bool gather_finish(struct gather *gather, struct profile **result, struct error *err);
