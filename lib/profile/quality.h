// What an answer adds up and what is missing from it, as the members that all JSON answers share.
// docs/api-views.md lists them.
#pragma once

#include "profile/measure.h"

#define QUALITY_MAX_LISTED 20 // Of notices, kinds of loss, and reasons for gaps.

// Appends them, from "event" to "notices", to a JSON object that has just been opened. `stacks`
// says that the samples still have theirs.
void quality_write_json(const struct measure *measure, bool stacks, struct buf *out);

// For a profile whose stacks have been shortened: what they told beforehand, in the measure's unit.
struct quality_stacks {
	int64_t cut, unnamed;
};
void quality_write_json_with(const struct measure *measure, const struct quality_stacks *known,
			     struct buf *out);
