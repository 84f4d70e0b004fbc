// Flame graphs that are read off a call tree from another root, or in the other direction.
#pragma once

#include "profile/calls.h"

// Each appends the members "nodes", "names" and "hidden_nodes" of a flame graph to an open object.
// It has the `limit` widest nodes.
void branches_write_inverted(const struct tree *tree, size_t limit, struct buf *out);
void branches_write_callers(const struct tree *tree, const struct calls *calls, size_t limit,
			    struct buf *out);
void branches_write_callees(const struct tree *tree, const struct calls *calls, size_t limit,
			    struct buf *out);
