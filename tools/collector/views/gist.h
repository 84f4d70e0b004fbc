// What the outlines of a query have in all: each event's total, the time that was recorded, and
// what is missing.
#pragma once

#include "profile/measure.h"
#include "profile/stretches.h"
#include "tools/collector/views/steps.h"

// All zeros is an empty one.
struct gist {
	// It has the events, and one sample for each that had any: their sum.
	struct profile *profile;
	struct measure measure; // Of that. It says which events the answer is about.
	stretch_list recorded; // By at least one host.

	VEC(struct profile_sample) sums; // For each event.
	size_t united; // How many stretches were left the last time.
};

void gist_deinit(struct gist *gist); // Leaves it empty and usable.
size_t gist_bytes(const struct gist *gist);

// Sets `events` to the gist's number for each event of the outline, whose gaps it puts in order.
bool gist_add(struct gist *gist, struct profile *outline, uint32_t events[PROFILE_MAX_EVENTS],
	      struct error *err);

// Call it once, after the last outline and before the public members are read. `event` is as the
// parameter of that name, or NULL.
bool gist_conclude(struct gist *gist, const char *event, struct error *err);

// How much of [since, until) was recorded.
int64_t gist_covered(const struct gist *gist, int64_t since, int64_t until);

// Opens a reply with the members that all have. With `steps`, also start, step and covered.
void gist_open_reply(const struct gist *gist, const struct steps *steps, struct buf *out);
// Appends the member `covered`.
void gist_write_covered(const struct gist *gist, const struct steps *steps, struct buf *out);
