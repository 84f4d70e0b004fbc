// Adds up the pieces of a range, on several threads once there prove to be many.
#pragma once

#include "tools/collector/store/reading.h"
#include "tools/collector/store/sums.h"

struct adder;

// It borrows both. `keep` is as in struct merge_link.
NEVER_NULL struct adder *adder_create(const struct store_reading *reading, const char *const *keep);
void adder_destroy(struct adder *adder); // Accepts NULL.

// For one thread. A failure may be that of an earlier piece, and is EBADMSG if a packed rollup is
// damaged. The last two are as in struct plan.
bool adder_add_snapshot(struct adder *adder, const struct engine_snapshot *row, struct error *err);
bool adder_add_packed(struct adder *adder, const struct engine_rollup *row, int64_t first,
		      struct error *err);
bool adder_add_rollup(struct adder *adder, const struct rollup *rollup, struct error *err);

// The caller then owns the merge, which has all but the samples, and the sums, which have those
// and are settled.
bool adder_finish(struct adder *adder, struct merge **merge, struct sums *sums, struct error *err);
