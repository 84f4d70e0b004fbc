// Where a tree's time was spent, as short stacks. A wait that has been followed to its blocker
// counts for the blocker's stack.
#pragma once

#include "profile/tree.h"

struct cause {
	const char *name; // "process: caller > callee"
	int64_t total;
	int64_t blamed; // The part of the total in which other threads waited on it.
};

struct causes {
	VEC(struct cause) list; // The largest first.
	int64_t total;
	bool blamed; // Whether any has such a part.
	struct strtab names;
};

struct causes causes_of(const struct tree *tree);
struct causes causes_under(const struct tree *tree, uint32_t top); // Of one node's subtree.
void causes_deinit(struct causes *causes);
