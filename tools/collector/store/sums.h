// A query's totals by group and stack. Stacks stay numbers until the end, so adding a sample costs
// one step whatever its depth.
#pragma once

#include "tools/collector/store/groups.h"
#include "tools/collector/store/library.h"
#include "tools/collector/store/rollup.h"

// The totals of the stacks of one dictionary.
struct ledger {
	int64_t dictionary;
	struct sum waiting[64]; // Not yet added. Their keys hold a group and a number.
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
size_t sums_bytes(const struct sums *sums);

NEVER_NULL struct ledger *sums_ledger(struct sums *sums, int64_t dictionary);
void sums_add(struct ledger *ledger, uint32_t group, struct sum more); // Its key is a number.
void sums_add_section(struct sums *sums, uint32_t group, struct rollup_section section);

// Ends the adding, and borrows the dictionaries. Each ledger's entries are then in order of their
// groups. Their keys hold a group in the high half and an id of the dictionary's stacks in the low.
// `profile` is the merge that the groups come from; it gets their periods, and a count of samples
// whose stacks are lost.
bool sums_close(struct sums *sums, struct library *library, struct profile *profile,
		struct error *err);
