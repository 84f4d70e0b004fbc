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
