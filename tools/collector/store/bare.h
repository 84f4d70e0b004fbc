// A regular snapshot as it is stored: a profile without code, whose samples have the numbers of
// their stacks in a dictionary.
#pragma once

#include "tools/collector/store/engine.h"

// `numbers` has one for each of the snapshot's stacks.
bool bare_pack(const struct profile *snapshot, const uint32_t *numbers, struct buf *out,
	       struct error *err);

// The samples' stacks are numbers, up to *highest; or all 0, if `highest` is NULL.
struct profile *bare_unpack(const void *data, size_t size, uint32_t *highest, struct error *err);

// The same, but a damaged row gives bare_stand_in().
NEVER_NULL struct profile *bare_read(const struct engine_snapshot *row, uint32_t *highest);

// An empty profile with the loss unreadable_snapshots. It logs why.
NEVER_NULL struct profile *bare_stand_in(const struct store_entry *entry, const char *why);

// As the engine's scan(), but `repeat` says of a row that its snapshot has just been visited.
typedef bool bare_visitor(void *context, const struct engine_snapshot *row, bool repeat,
			  struct error *err);
bool bare_scan(struct engine *engine, const struct engine_scan *scan, bare_visitor *visit,
	       void *context, struct error *err);
