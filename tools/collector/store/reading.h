// Queries of the regular snapshots. They use rollups where those can give the same answer.
#pragma once

#include "profile/output.h"
#include "profile/view.h"
#include "tools/collector/store.h"

#define STORE_NARROW "[other]" // A marker frame, for callees that were left out.
#define STORE_LOST_STACKS "unreadable_stacks" // A loss: samples whose stacks are damaged on disk.

// Asks for no more than a flame graph shows. Counts of samples are then right only for each group.
struct store_widest {
	size_t max_nodes; // At least 1, with the root. Nodes of equal width go or stay together.
	const struct output_options *shown; // Which events are wanted; NULL for all.
	bool no_inline;

	// If anything may have been left out, `applied` is set, and so are the figures that the
	// result cannot tell.
	bool applied;
	int64_t least; // Only groups may be no wider than this, and still be in the result.
	int64_t hidden_nodes, cut_weight, unnamed_weight;
};

// Like samples, whose stacks are those of a dictionary's `code`. All else is in `profile`.
struct store_run {
	const struct profile *profile, *code;
	int64_t dictionary;
	const struct profile_sample *samples;
	size_t count;
};

// Spares a reader the copy of every stack. Where samples can be added up, they go to `take`, and
// the result has only an empty one of each kind.
struct store_taker {
	bool (*take)(void *context, const struct store_run *run, struct error *err);
	void *context;
};

struct store_reading {
	const struct view *view;
	const char *keep; // As in struct query, and so are the next two.
	int64_t step;
	bool summaries;
	struct store_widest *widest; // Or NULL.
	// Called after each bounded piece of work, with the memory in use. False ends the query.
	bool (*check)(void *context, size_t bytes, struct error *err);
	void *context;
	size_t memory; // Past which check() fails, or 0. Less work is put off if it is small.
	const struct store_taker *taker; // Or NULL.
};

// The snapshots, merged through the view. NULL means *err is set.
struct profile *store_merge(struct store *store, const struct store_reading *reading,
			    struct error *err);

// Visits profiles without stacks that together hold all of the range, and may reach beyond it.
// `summed` is as in struct merge_link. The visitor may change the profile.
typedef bool store_outline_visitor(void *context, struct profile *profile, bool summed,
				   struct error *err);
bool store_scan_outlines(struct store *store, const struct store_reading *reading,
			 store_outline_visitor *visit, void *context, struct error *err);
