// A hash map from any 64-bit key to a value that is not 0. All zeros is an empty map.
#pragma once

#include <stdbool.h>

#include "base/hash.h"

struct map_slot {
	uint64_t key, value;
};

struct map {
	struct map_slot *slots;
	size_t count, capacity;
};

void map_deinit(struct map *map); // Leaves it empty and usable.
void map_put(struct map *map, uint64_t key, uint64_t value);
void map_remove(struct map *map, uint64_t key);

// 0 when the key is absent.
static inline uint64_t map_get(const struct map *map, uint64_t key)
{
	if (!map->capacity)
		return 0;
	for (size_t at = hash_u64(key);; at++) {
		const struct map_slot *slot = &map->slots[at & (map->capacity - 1)];
		if (!slot->value || slot->key == key)
			return slot->value;
	}
}

static inline void *map_get_pointer(const struct map *map, uint64_t key)
{
	return (void *)(uintptr_t)map_get(map, key);
}

static inline void map_put_pointer(struct map *map, uint64_t key, const void *pointer)
{
	map_put(map, key, (uintptr_t)pointer);
}

static inline size_t map_bytes(const struct map *map)
{
	return map->capacity * sizeof(*map->slots);
}

// The first slot in use at or after `from`, or NULL.
struct map_slot *map_scan(const struct map *map, size_t from);

// Visits slots in no set order. Keys must not be added or removed meanwhile.
// NOLINTBEGIN(bugprone-macro-parentheses): a declarator cannot be parenthesised.
#define map_each(slot, m)                                  \
	for (struct map_slot *slot = map_scan(m, 0); slot; \
	     slot = map_scan(m, (size_t)(slot - (m)->slots) + 1))
// NOLINTEND(bugprone-macro-parentheses)
