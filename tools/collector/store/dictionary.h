// A dictionary holds stacks, so that snapshots and rollups need only their numbers. It only grows,
// and is stored as chunks that each add rows to its tables.
#pragma once

#include "profile/profile.h"

struct dictionary {
	struct profile code; // Only its strings, modules, functions, frames and stacks.
	VEC(uint32_t) stacks; // By number: an id in code.stacks. Number 0 is the empty stack.
};

// How many rows each of its tables has.
struct dictionary_extent {
	size_t strings, modules, functions, frames, nodes, stacks;
};

struct dictionary_extent dictionary_extent(const struct dictionary *dictionary);

// Appends a chunk with the rows past `from`. False if there are none.
bool dictionary_write_chunk(const struct dictionary *dictionary,
			    const struct dictionary_extent *from, struct buf *out);

// A dictionary as it is read back. It has no indexes, so nothing can be interned in it.
struct dictionary_copy {
	struct dictionary dictionary;
	// Arrays that it has outgrown. A copy of `dictionary` stays valid until they are dropped.
	VEC(void *) outgrown;
	bool has_holes; // A chunk was missing, and its rows read as "none".
};

void dictionary_copy_init(struct dictionary_copy *copy);
void dictionary_copy_deinit(struct dictionary_copy *copy);
void dictionary_copy_drop_outgrown(struct dictionary_copy *copy);
size_t dictionary_copy_bytes(const struct dictionary_copy *copy);

// Adds the rows that it lacks. Every id is in range afterwards, even if this fails.
bool dictionary_copy_add_chunk(struct dictionary_copy *copy, const void *data, size_t size,
			       struct error *err);
