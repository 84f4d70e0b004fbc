// A dictionary holds stacks, so that snapshots and rollups need only their numbers. It only grows,
// and is stored as chunks that each add rows to its tables.
#pragma once

#include "profile/profile.h"

#define DICTIONARY_MAX_ROWS (UINT32_C(1) << 26) // Of one table.

// A frame's look: a digest of its name as a flame graph shows it, with these in the lowest bits.
enum frame_look { LOOK_CUT = 1, LOOK_UNNAMED = 2, LOOK_INLINED = 4, LOOK_FLAGS = 7 };

struct dictionary {
	struct profile code; // Only its strings, modules, functions, frames and stacks.
	VEC(uint32_t) stacks; // By number: an id in code.stacks. Number 0 is the empty stack.
	// Only a copy has these two.
	VEC(uint64_t) looks; // For each frame.
	VEC(uint8_t) stack_looks; // For each of code.stacks: is it cut, and is its leaf unnamed?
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
