#include "base/map.h"

#include "base/mem.h"

void map_deinit(struct map *map)
{
	free(map->slots);
	*map = (struct map){ 0 };
}

static struct map_slot *probe(const struct map *map, uint64_t key)
{
	for (size_t at = hash_u64(key);; at++) {
		struct map_slot *slot = &map->slots[at & (map->capacity - 1)];
		if (!slot->value || slot->key == key)
			return slot;
	}
}

static void grow(struct map *map)
{
	struct map old = *map;
	map->capacity = MAX(old.capacity * 2, 8);
	map->slots = mem_zeroed(map->capacity, sizeof(*map->slots));
	for (size_t i = 0; i < old.capacity; i++)
		if (old.slots[i].value)
			*probe(map, old.slots[i].key) = old.slots[i];
	free(old.slots);
}

void map_put(struct map *map, uint64_t key, uint64_t value)
{
	if (map->count * 4 >= map->capacity * 3)
		grow(map);
	struct map_slot *slot = probe(map, key);
	map->count += !slot->value;
	*slot = (struct map_slot){ key, value };
}

void map_remove(struct map *map, uint64_t key)
{
	if (!map_get(map, key))
		return;
	// Later members of the run move back into the hole, so that no tombstone is needed.
	size_t mask = map->capacity - 1, hole = (size_t)(probe(map, key) - map->slots);
	for (size_t at = (hole + 1) & mask; map->slots[at].value; at = (at + 1) & mask) {
		size_t home = hash_u64(map->slots[at].key) & mask;
		if (((at - home) & mask) >= ((at - hole) & mask)) {
			map->slots[hole] = map->slots[at];
			hole = at;
		}
	}
	map->slots[hole] = (struct map_slot){ 0 };
	map->count--;
}

struct map_slot *map_scan(const struct map *map, size_t from)
{
	for (size_t at = from; at < map->capacity; at++)
		if (map->slots[at].value)
			return &map->slots[at];
	return NULL;
}
