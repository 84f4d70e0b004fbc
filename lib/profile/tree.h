// A profile as people read it: a call tree of names, with the groups and the process at the root.
// Frames with one name under one parent are one node, whatever their addresses.
#pragma once

#include "profile/measure.h"

#define TREE_MAX_NODES (16 * MIB)
#define TREE_KERNEL_SUFFIX "_[k]"
#define TREE_GROUP 255 // A node's kind, for a process or a label.

enum tree_flag {
	TREE_FOLDED_NAMES = 1, // Spell names so that folded text can hold them, and count waits
			       // in periods, not in time.
	TREE_SAMPLE_NODES = 2, // Fill in sample_nodes.
	TREE_ONLY_POSITIVE = 4, // Leave out negative values, which a flame graph cannot draw.
	// For readers that add up by name themselves: below the groups, siblings may share a name,
	// and they come in any order. It is much faster. Waits and fractions are merged anyway.
	TREE_UNMERGED = 8,
	TREE_ONLY_FUNCTION = 16, // Leave out samples that lack output_options.function.
};

struct tree_node {
	// Whole numbers, rounded so that the total is kept. They may be negative, but no sum of
	// them overflows.
	int64_t self, total;
	uint32_t parent;
	uint32_t name; // In the tree's names. A kernel frame's has its suffix.
	uint16_t depth; // The root's is 0.
	uint8_t kind; // enum frame_kind, or TREE_GROUP.
};

struct tree {
	struct measure measure;
	struct strtab names;
	// Node 0 is the root, "all". Each node is followed by its subtrees, in order of name.
	VEC(struct tree_node) nodes;
	uint32_t *sample_nodes; // Where each of the profile's samples ends; 0 if it is not shown.
	int64_t left_out; // The sum of what TREE_ONLY_POSITIVE left out.
};

// Borrows the profile. Call tree_deinit() even after a failure.
bool tree_init(struct tree *tree, const struct profile *profile,
	       const struct output_options *options, unsigned flags, struct error *err);
// The same, but it fails with EFBIG if it needs more than about `memory` bytes.
bool tree_init_within(struct tree *tree, const struct profile *profile,
		      const struct output_options *options, unsigned flags, size_t memory,
		      struct error *err);
void tree_deinit(struct tree *tree);

// Appends a line such as "cpu-clock on web1, 2026-01-02T03:04:05.678Z for 10s: 490 samples".
void tree_append_summary(const struct tree *tree, struct buf *out);

// Opens a JSON object with the same: "event", "unit", and "start" and "end" if there are times.
void tree_start_json(const struct tree *tree, const char *unit, struct buf *out);

// The nodes from below the root down to this one, and then 0. The caller frees it.
NEVER_NULL uint32_t *tree_path(const struct tree *tree, uint32_t node);
void tree_append_path(const struct tree *tree, uint32_t node, const char *separator,
		      struct buf *out);

static inline const char *tree_name(const struct tree *tree, const struct tree_node *node)
{
	return strtab_text(&tree->names, node->name);
}
