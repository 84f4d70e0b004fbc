// Interning: equal values get the same small id, in order of first appearance.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/vec.h"

// Finds the items of an array that is kept elsewhere. All zeros is an empty index.
struct intern_index {
	struct intern_slot *slots;
	size_t count, capacity;
};

void intern_index_deinit(struct intern_index *index);
size_t intern_index_bytes(const struct intern_index *index);

// Returns the position of the item equal to `key`. When there is none, returns `count`, where the
// caller must append it. Items are compared as bytes, so their type must have no padding.
uint32_t intern_index_find(struct intern_index *index, const void *items, size_t count,
			   const void *key, size_t size);

// The id of `value` in a VEC, which gains it if need be.
#define intern_item(index, v, value)                                                      \
	({                                                                                \
		uint32_t id_ = intern_index_find(index, (v)->items, (v)->count, &(value), \
						 sizeof(*(v)->items));                    \
		if (id_ == (v)->count)                                                    \
			vec_push(v, value);                                               \
		id_;                                                                      \
	})

struct interned {
	const char *data; // Aligned to 8, followed by a NUL, and never moved.
	size_t size;
};

// Interned byte strings. All zeros is an empty table.
struct strtab {
	VEC(struct interned) entries;
	struct intern_index index;
	struct arena arena;
};

void strtab_deinit(struct strtab *table); // Leaves it empty and usable.
uint32_t strtab_add(struct strtab *table, const void *data, size_t size);
bool strtab_find(const struct strtab *table, const void *data, size_t size, uint32_t *id);
size_t strtab_bytes(const struct strtab *table);

static inline const char *strtab_text(const struct strtab *table, uint32_t id)
{
	return table->entries.items[id].data;
}
