// Which entry of a file describes each address. A newer entry takes over the addresses that it
// covers, and leaves the rest of an older one. Names stay in the file until a sample needs them.
#pragma once

#include <stdint.h>

#include "base/vec.h"

#define PIECE_OFFSET_BITS 40
#define PIECE_CHECK_BITS 22

// What is left of one entry.
struct piece {
	uint64_t start;
	uint32_t size;
	uint32_t skew; // Of `start` from the first byte of the entry's code.
	uint64_t offset : PIECE_OFFSET_BITS; // Of the entry, in the file.
	uint64_t check : PIECE_CHECK_BITS; // Of its head, to tell that it is still there.
	uint64_t reused : 1; // It took the place of another.
	uint64_t sampled : 1; // Set by the reader.
};

// All zeros is an empty index.
struct code_index {
	VEC(struct piece_block *) blocks; // In order, and none empty.
};

void code_index_deinit(struct code_index *index); // Leaves it empty and usable.
size_t code_index_bytes(const struct code_index *index);

// The piece must not be empty, or wrap around.
void code_index_add(struct code_index *index, struct piece piece);
void code_index_remove(struct code_index *index, uint64_t start, uint64_t end);
// The result lasts until the next change. NULL if nothing covers the address.
struct piece *code_index_find(const struct code_index *index, uint64_t address);

// Shrinks it to about `bytes`, keeping what has been sampled and then the newest. Returns how many
// pieces went.
size_t code_index_thin(struct code_index *index, size_t bytes);
