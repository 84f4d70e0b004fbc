// Makes a bucket's rollup, from its snapshots or from the rollups of the tier below.
#pragma once

#include "tools/collector/store/rollup.h"

struct builder;

// It fails, with EFBIG, rather than take more than about `memory`.
NEVER_NULL struct builder *builder_create(int tier, const struct engine_tally *bucket,
					  size_t memory);
void builder_destroy(struct builder *builder); // Accepts NULL.

// After a failure these do nothing, and builder_finish() tells of it.
void builder_add_snapshot(struct builder *builder, const struct engine_snapshot *row, bool repeat);
void builder_add_rollup(struct builder *builder, const struct engine_rollup *row,
			enum engine_part part);

// The row lasts as long as the builder. err->code is EAGAIN if what was added is not just what the
// bucket's tally counted, which happens when snapshots come or go meanwhile, or if a snapshot's
// data is missing, as on a replica that lags.
bool builder_finish(struct builder *builder, struct engine_rollup *row, struct error *err);
