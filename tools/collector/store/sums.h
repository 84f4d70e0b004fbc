// A query's totals by group and stack. Stacks stay numbers until the end, so adding a sample costs
// one step whatever its depth.
#pragma once

#include "tools/collector/store/account.h"
#include "tools/collector/store/groups.h"
#include "tools/collector/store/library.h"
#include "tools/collector/store/reading.h"

// A dictionary that samples have come from.
struct ledger {
	int64_t dictionary;
	struct loan loan; // After sums_close().
};

// All zeros is an empty one.
struct sums {
	struct groups groups;
	VEC(struct ledger) ledgers;
	VEC(struct account) accounts;
	struct map places; // A ledger and a group, to one more than the place of their account.
	VEC(struct buf) blocks; // The data of the batches.
	size_t settled_bytes, waiting_bytes; // Of the accounts.
};

void sums_deinit(struct sums *sums);
size_t sums_bytes(const struct sums *sums); // With the dictionaries that it holds, but one.

// Adds the samples' counts, unless they are `uncounted`, and their weights. Stacks are numbers.
void sums_add_samples(struct sums *sums, uint32_t group, int64_t dictionary,
		      const struct profile_sample *samples, size_t count, bool uncounted);
void sums_add_section(struct sums *sums, uint32_t group, struct rollup_section section);

// Moves in the accounts of `other`, which must last until they are settled. `groups` has the id
// here of each of its groups.
void sums_absorb(struct sums *sums, struct sums *other, const uint32_t *groups);

void sums_note_settled(struct sums *sums); // Once every account is settled.

// Ends the adding of sums that are settled, and borrows the dictionaries. Accounts are then in
// order of their ledgers and groups, and their keys are ids of the dictionary's stacks. `profile`
// is the merge that the groups come from; it gets their periods, and a count of samples whose
// stacks are lost.
bool sums_close(struct sums *sums, struct library *library, const struct store_reading *reading,
		struct profile *profile, struct error *err);

// Of sums that are closed. NULL if the group has no stack in that dictionary.
const struct account *sums_find(const struct sums *sums, uint32_t ledger, uint32_t group);
