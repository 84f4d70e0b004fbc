// A rollup adds up one bucket's snapshots, without their pids, threads and wakers. Its outline has
// their weights and counters by step, and its other part their weights by stack.
#pragma once

#include "tools/collector/store/engine.h"
#include "tools/collector/store/packing.h"
#include "tools/collector/store/sum_list.h"

// The step of a tier's outlines.
static inline int64_t rollup_step(int tier)
{
	return (const int64_t[ENGINE_TIERS]){ 10 * SECOND, 30 * SECOND, MINUTE, 10 * MINUTE }[tier];
}

// The stacks of like samples, in one dictionary.
struct rollup_section {
	int64_t dictionary;
	int64_t period; // The shortest that their event had, or 0.
	int64_t each; // What each sample weighs; or 0, and then entries have their weights.
	struct cursor entries;
};

// Either part, as it is read.
struct rollup {
	// In an outline, gaps without a name are the time between snapshots, and waits have no
	// count. In the other part, a sample stands for the section whose position is its `stack`.
	struct profile *profile;
	int64_t received; // The earliest arrival in it.
	VEC(struct rollup_section) sections;
	struct buf plain;
};

// Call rollup_deinit() even after a failure, which means that the row is damaged.
bool rollup_init(struct rollup *rollup, const struct engine_rollup *row, enum engine_part part,
		 struct error *err);
void rollup_deinit(struct rollup *rollup);

// Its times are rounded down, which must not take them before its first snapshot, out of a range.
void rollup_start_at(struct rollup *rollup, int64_t first);

// Reads the entry after *entry, which starts as all zeros. Its key is a stack's number.
static inline bool rollup_next(struct rollup_section *section, struct sum *entry)
{
	if (!cursor_left(&section->entries))
		return false;
	entry->key = (uint32_t)(entry->key + unpack_number(&section->entries));
	entry->count = unpack_number(&section->entries);
	entry->weight = section->each ? (int64_t)(entry->count * (uint64_t)section->each)
				      : unpack_signed(&section->entries);
	return !section->entries.overrun;
}

// For writing: the entries are in order, and only the low half of their keys counts.
void rollup_pack_section(struct buf *plain, int64_t dictionary, int64_t period,
			 const struct sum *entries, size_t count);
// `profile` has times to the millisecond from `origin`. With `plain`, the sections, a sample's
// weight is its section's position.
bool rollup_pack(struct buf *out, struct profile *profile, int64_t origin, int64_t received,
		 const struct buf *plain, struct error *err);
