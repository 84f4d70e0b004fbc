// Finds the nodes of the diff's tree in which stacks end.
#pragma once

#include "profile/profile.h"

struct diff;

// Where a stack ended when it was last seen, and under which root.
struct diff_visit {
	uint32_t root;
	uint32_t node : 30;
	uint32_t cut : 1, unnamed : 1; // It is truncated; its innermost frame has no name.
};

// What is known of one table of code, which may grow. All zeros is ready for use.
struct diff_paths {
	int64_t id;
	VEC(uint32_t) frames; // Four times its function, and flags; or 0.
	VEC(struct diff_visit) visits; // For each stack.
	VEC(uint32_t) pending;
	struct buf text;
};

void diff_paths_deinit(struct diff_paths *paths);
size_t diff_paths_bytes(const struct diff_paths *paths);
void diff_paths_fit(struct diff_paths *paths, const struct profile *code); // Whenever it has grown.

// `root` is the node of the sample's groups, and `process` the name of its process.
struct diff_visit diff_paths_find(struct diff_paths *paths, struct diff *diff,
				  const struct profile *code, uint32_t root, const char *process,
				  uint32_t stack);
