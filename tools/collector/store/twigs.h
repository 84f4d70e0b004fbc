// One group's stacks as a tree with totals, by address and not yet by name.
#pragma once

#include "tools/collector/store/sums.h"

// A stack of one dictionary, or the root of those. Twig 0 is none.
struct twig {
	int64_t total;
	uint32_t frame, ledger;
	uint32_t child, next; // Its first callee, and its next sibling.
};

struct twigs {
	const struct sums *sums;
	VEC(struct twig) all;
	uint32_t roots; // The first of them.
	int64_t cut_weight, unnamed_weight; // Of every group so far.

	// For each ledger and stack: `earlier` more than its twig. Less means that it has none.
	uint32_t **places;
	uint32_t earlier;
	VEC(uint32_t) pending;
};

// Of any twig but a root.
static inline const uint64_t *twigs_look(const struct twigs *twigs, const struct twig *twig)
{
	return &twigs->sums->ledgers.items[twig->ledger].loan.dictionary.looks.items[twig->frame];
}

struct twigs twigs_over(const struct sums *sums); // Which are closed.
void twigs_deinit(struct twigs *twigs);
size_t twigs_bytes(const struct twigs *twigs);

// Replaces the tree with that of another group. Unless it is `wanted`, only the weights of cut and
// unnamed stacks are added to. False if all groups together have had 4 billion twigs.
bool twigs_grow(struct twigs *twigs, uint32_t group, bool wanted);
