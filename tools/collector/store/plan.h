// Covers a range with the fewest pieces: rollups where they are up to date and lie within it, and
// snapshots for the rest. Each snapshot is in just one piece.
#pragma once

#include "tools/collector/store/rollup.h"

#define PLAN_NO_ROLLUPS (-1)

struct plan {
	struct engine *engine;
	int64_t since, until;
	int top; // The coarsest tier to use. With PLAN_NO_ROLLUPS, snapshots come in order.
	enum engine_part part;
	bool (*snapshot)(void *context, const struct engine_snapshot *row, struct error *err);
	bool (*rollup)(void *context, struct rollup *rollup, struct error *err);
	// If it is set, it gets the rollups instead, as they are stored. Nothing then stands in for
	// one that is damaged. `first` is for rollup_start_at().
	bool (*packed)(void *context, const struct engine_rollup *row, int64_t first,
		       struct error *err);
	void *context;
};

bool plan_follow(const struct plan *plan, struct error *err);
