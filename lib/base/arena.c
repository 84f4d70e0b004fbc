#include "base/arena.h"

#include <string.h>

struct arena_block {
	struct arena_block *next;
	uint8_t data[];
};

void arena_deinit(struct arena *arena)
{
	while (arena->blocks) {
		struct arena_block *block = arena->blocks;
		arena->blocks = block->next;
		free(block);
	}
	*arena = (struct arena){ 0 };
}

void *arena_alloc(struct arena *arena, size_t size)
{
	size = (size + 7) & ~(size_t)7;
	if (!arena->next || size > arena->left) {
		// Blocks grow with the arena, so that thousands of small arenas stay small.
		size_t room = MAX(size, MIN(MAX(arena->bytes, 512), 256 * KIB));
		struct arena_block *block = mem_resize(NULL, sizeof(*block) + room, 1);
		block->next = arena->blocks;
		*arena = (struct arena){ block, block->data, room, arena->bytes + room };
	}
	void *taken = arena->next;
	arena->next += size;
	arena->left -= size;
	return taken;
}

void *arena_copy(struct arena *arena, const void *data, size_t size)
{
	uint8_t *copy = arena_alloc(arena, size + 1);
	if (size)
		memcpy(copy, data, size);
	copy[size] = 0;
	return copy;
}
