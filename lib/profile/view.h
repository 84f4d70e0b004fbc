// Merges profiles through a filter: the VIEW flags.
#pragma once

#include "profile/selector.h"

// All zeros keeps everything. The pointers are borrowed.
struct view {
	int64_t since, until; // Unix nanoseconds, half open; 0 is no bound.
	const struct selector *selector;
	bool drop_times; // Samples that differ only in time become one, at the profile's start.
	bool drop_series;
	const char *event; // Keep only the samples of events with this name.
	bool no_inline; // Take inlined frames out of the stacks.
};

struct merge;

NEVER_NULL struct merge *merge_create(const struct view *view);
void merge_destroy(struct merge *merge); // Accepts NULL.

// Copies what the view keeps of `from`, and only the rows that this needs. Series, spans and gaps
// are cut to the range. The profile's own labels move onto its processes, series, spans and gaps,
// so that they still select and group after the merge. Samples within its spans gain the label
// `span`: see span_labels.h. Where profiles give one event different
// periods, the result has the shortest. Fails past PROFILE_MAX_EVENTS, or with EINVAL for a regular
// expression that takes too many steps; the merge is then good only for merge_destroy().
bool merge_add(struct merge *merge, const struct profile *from, struct error *err);

// The result so far, for profile_bytes() and the like.
const struct profile *merge_peek(const struct merge *merge);

// Ends the merge and frees it. The caller owns the result, whose kind is PROFILE_MERGED.
NEVER_NULL struct profile *merge_finish(struct merge *merge);
