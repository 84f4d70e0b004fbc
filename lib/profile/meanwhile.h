// --while-waiting-in: what the rest of a job did while one of its threads waited in a function.
// See docs/waiting.md.
#pragma once

#include "profile/view.h"

#define MEANWHILE_MAX_BYTES (256 * MIB) // That the profile may grow by.
#define MEANWHILE_MAX_STEPS 100000000 // Of work: some seconds.

// Replaces the profile's samples, and leaves rows that none of them uses. It goes by the view's
// while_waiting_in, min_wait, selector and drop_times. Fails with ENOENT if no wait matches, and
// with EFBIG past a limit.
bool meanwhile_apply(struct profile *profile, const struct view *view, struct error *err);
