// What the outlines of a query have in all: each event's total, the time that was recorded, and
// what is missing.
#pragma once

#include "profile/measure.h"
#include "profile/stretches.h"
#include "tools/collector/views/steps.h"

// All zeros is an empty one.
struct summary {
	// It has the events, and one sample for each that had any: their sum.
	struct profile *profile;
	struct measure measure; // Of that. It says which events the answer is about.
	stretch_list recorded; // By at least one host.

	VEC(struct profile_sample) sums; // For each event.
	size_t united; // How many stretches were left the last time.
};

void summary_deinit(struct summary *summary); // Leaves it empty and usable.
size_t summary_bytes(const struct summary *summary);

// Sets `events` to the summary's number for each event of the outline, whose gaps it puts in order.
bool summary_add(struct summary *summary, struct profile *outline,
		 uint32_t events[PROFILE_MAX_EVENTS], struct error *err);

// Call it once, after the last outline and before the public members are read. `event` is as the
// parameter of that name, or NULL.
bool summary_conclude(struct summary *summary, const char *event, struct error *err);

// How much of [since, until) was recorded.
int64_t summary_covered(const struct summary *summary, int64_t since, int64_t until);

// Opens a reply with the members that all have. With `steps`, also start, step and covered.
void summary_open_reply(const struct summary *summary, const struct steps *steps, struct buf *out);
// Appends the member `covered`.
void summary_write_covered(const struct summary *summary, const struct steps *steps,
			   struct buf *out);
