// Many small allocations that are freed together and never move. All zeros is an empty arena.
#pragma once

#include <stdint.h>

#include "base/mem.h"

struct arena {
	struct arena_block *blocks;
	uint8_t *next;
	size_t left;
	size_t bytes; // Taken from the heap so far.
};

void arena_deinit(struct arena *arena); // Leaves it empty and usable.
NEVER_NULL void *arena_alloc(struct arena *arena, size_t size); // Aligned to 8, not zeroed.
NEVER_NULL void *arena_copy(struct arena *arena, const void *data, size_t size); // Adds a NUL.
