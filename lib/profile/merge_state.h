// The inside of a merge. view.c takes in whole profiles, and merge_samples.c their samples.
#pragma once

#include "profile/copier.h"
#include "profile/gpu_join.h"
#include "profile/pieces.h"
#include "profile/sample_key.h"
#include "profile/span_labels.h"
#include "profile/view.h"

#define MERGE_DROPPED UINT32_MAX // For an event that the view leaves out.

struct merge {
	struct view view;
	struct view asked; // With while_waiting_in, `view` keeps more than this.
	const char *const *ignored; // The labels whose terms in the selector are left for later.
	struct gpu_join *join; // Or NULL.
	struct profile *profile;
	size_t sources; // How many profiles have given something.
	bool too_costly;
	// With drop_times, one key for each sample.
	VEC(struct sample_key) keys;
	struct intern_index index;
	piece_list pieces; // They wait for the rest of their waits.
	size_t pieces_left; // When they were last settled.
};

struct variant {
	const char *span;
	uint32_t labels;
	uint32_t piece; // Whether the selector's last word comes when pieces are settled.
	const char *job, *bystander; // The labels that a join gives, or NULL.
};

// One call of merge_add().
struct pass {
	struct merge *merge;
	const struct profile *from;
	struct copier copier;
	struct span_labels spans;
	const struct merge_link *link; // NULL for a profile that has its stacks.
	// A label set and a value of `span` make a variant, whose id in the result is made once.
	struct intern_index variant_index;
	VEC(struct variant) variants;
	uint32_t variant; // That of the last sample.
	struct map variant_labels; // A variant, to its label set in the result.
	struct map verdicts; // A thread and a variant, to 1 + whether the selector takes them.
	uint32_t thread, labels; // What the selector is being asked about.
	const char *span;
	const struct gpu_member *member; // Of the sample at hand, in a join.
	const char *bystander;
	char scratch[16];
	size_t cuts; // Of waits, at the edges of spans.
	bool kept_samples;
};

// The labels by which a selector chooses, with while_waiting_in, only the waits in the function.
extern const char *const merge_waiter_keys[];
// Those by which it could leave out a GPU's readings, its holder, or a process between the two.
extern const char *const merge_job_keys[];

static inline bool view_holds(const struct view *view, int64_t time)
{
	return (!view->since || time >= view->since) && (!view->until || time < view->until);
}

// Cuts [*start, *end) to the view's range. False if they do not meet.
static inline bool view_cut(const struct view *view, int64_t *start, int64_t *end)
{
	if (*start >= *end)
		return view_holds(view, *start);
	*start = view->since ? MAX(*start, view->since) : *start;
	*end = view->until ? MIN(*end, view->until) : *end;
	return *start < *end;
}

// For a series, a span or the profile itself.
bool pass_selects(struct pass *pass, uint32_t labels, bool skip_absent);

// `events` has the id in the result of each of the source's.
bool pass_add_samples(struct pass *pass, const uint32_t *events, struct error *err);

// Moves pieces into the result: all of them, or those of the waits that have ended.
void merge_settle(struct merge *merge, bool all);
