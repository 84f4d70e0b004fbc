// A query's totals by group and stack. Stacks stay numbers until the end, so adding a sample costs
// one step whatever its depth.
#pragma once

#include "tools/collector/store/groups.h"
#include "tools/collector/store/library.h"
#include "tools/collector/store/reading.h"
#include "tools/collector/store/rollup.h"

// The totals of the stacks of one dictionary.
struct ledger {
	int64_t dictionary;
	struct sum waiting[64]; // Not yet added.
	size_t waiting_count;
	sum_list firsts; // By number. A key is one more than the first group that had the stack.
	sum_list entries; // Of the other groups, and after sums_close() of all.
	struct map places; // A key, to one more than its place in `entries`.
	struct loan loan; // After sums_close().
};

// All zeros is an empty one.
struct sums {
	struct groups groups;
	VEC(struct ledger *) ledgers;
	// Sections that are not yet added, and the bytes of their entries.
	VEC(struct held_section) held;
	struct arena held_entries;
};

void sums_deinit(struct sums *sums);
size_t sums_bytes(const struct sums *sums); // With the dictionaries that it holds, but one.

NEVER_NULL struct ledger *sums_ledger(struct sums *sums, int64_t dictionary);
void ledger_add_waiting(struct ledger *ledger);

// The key holds a group in its high half, and a number in its low. The sums are far apart in
// memory, so a run of them is fetched before any is added to.
static inline void sums_add(struct ledger *ledger, uint64_t key, uint64_t count, int64_t weight)
{
	if ((uint32_t)key < ledger->firsts.count)
		__builtin_prefetch(&ledger->firsts.items[(uint32_t)key], 1);
	ledger->waiting[ledger->waiting_count++] = (struct sum){ key, count, weight };
	if (ledger->waiting_count == ARRAY_SIZE(ledger->waiting))
		ledger_add_waiting(ledger);
}

void sums_add_section(struct sums *sums, uint32_t group, struct rollup_section section);

void sums_settle(struct sums *sums); // Does the adding that has been put off.
// Moves in the totals of sums that are settled. `groups` has the id here of each of their groups.
void sums_absorb(struct sums *sums, struct sums *other, const uint32_t *groups);

// Ends the adding, and borrows the dictionaries. Each ledger's entries are then in order of their
// groups. Their keys hold a group in the high half and an id of the dictionary's stacks in the low.
// `profile` is the merge that the groups come from; it gets their periods, and a count of samples
// whose stacks are lost.
bool sums_close(struct sums *sums, struct library *library, const struct store_reading *reading,
		struct profile *profile, struct error *err);
