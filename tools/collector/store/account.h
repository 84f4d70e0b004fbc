// One group's totals by stack, in one dictionary. What is to be added waits until there is much of
// it: a group has few stacks beside a fleet, so their totals then stay in the cache throughout.
#pragma once

#include "tools/collector/store/rollup.h"

// A section of a rollup, or samples that each count once and weigh the same.
struct batch {
	const void *data; // The section's entries, or the samples' numbers as uint32_t. Borrowed.
	size_t size; // In bytes.
	int64_t each;
	bool is_section;
};

struct account {
	uint32_t ledger, group;
	sum_list sums; // Keys are numbers. Once it is settled, each is there once.
	VEC(struct batch) batches; // They wait.
	bool settled; // Then these are of all its sums:
	uint32_t highest;
	uint64_t count;
	int64_t weight;
};

void account_deinit(struct account *account);

// Moves in all that another holds.
void account_absorb(struct account *account, struct account *other);

// One thread's room to settle accounts in. All zeros is ready for use.
struct abacus {
	sum_list sums;
	struct bead *beads; // By number.
	size_t numbers;
	// Most samples weigh the same, and are at first only counted, in their beads.
	VEC(uint32_t) counted; // The numbers that have such a count.
	int64_t each;
	size_t counted_bytes; // Of the batches that they came in.
};

void abacus_deinit(struct abacus *abacus);
void account_settle(struct account *account, struct abacus *abacus);
