// The callers and callees of one function.
#pragma once

#include "profile/tree.h"
#include "profile/writers.h"

struct call {
	const char *name;
	uint8_t kind; // As a tree's node has it.
	int64_t total; // Of the samples that have this call at least once.
};

typedef VEC(struct call) call_list;

struct calls {
	struct call function; // Its total is 0 if no sample has it.
	int64_t self, recursive; // The latter is of the samples that have it more than once.
	call_list callers, callees; // The largest first. Neither has the function itself.
	VEC(uint32_t) outermost; // Its nodes that are not below another of them.
};

// Borrows the tree, and the name, which is as the tree spells it.
struct calls calls_of(const struct tree *tree, const char *function);
void calls_deinit(struct calls *calls);

// Appends "function", the two lists and their "more_" to an open JSON object that is not empty.
// `rows` is 0 for all.
void calls_append_json(const struct calls *calls, size_t rows, struct buf *out);

// What top_write_json() gives, of a tree that may be TREE_UNMERGED.
bool top_write_tree_json(const struct tree *tree, const struct output_options *options,
			 struct buf *out, struct error *err);

// A node's kind as JSON has it.
const char *calls_kind_name(uint8_t kind);

// Of output_options.function. The first fails with ENOENT if there are samples and none has it.
output_writer calls_write, calls_write_json;
