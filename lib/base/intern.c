#include "base/intern.h"

#include "base/hash.h"

struct intern_slot {
	uint32_t hash;
	uint32_t id_plus_one; // 0: empty.
};

void intern_index_deinit(struct intern_index *index)
{
	free(index->slots);
	*index = (struct intern_index){ 0 };
}

size_t intern_index_bytes(const struct intern_index *index)
{
	return index->capacity * sizeof(*index->slots);
}

// From *at on, the next slot that is empty or has this hash.
static struct intern_slot *candidate(const struct intern_index *index, uint32_t hash, size_t *at)
{
	for (;;) {
		struct intern_slot *slot = &index->slots[(*at)++ & (index->capacity - 1)];
		if (!slot->id_plus_one || slot->hash == hash)
			return slot;
	}
}

static void make_room(struct intern_index *index)
{
	if (index->count * 4 < index->capacity * 3)
		return;
	struct intern_index old = *index;
	index->capacity = MAX(old.capacity * 2, 16);
	index->slots = mem_zeroed(index->capacity, sizeof(*index->slots));
	for (size_t i = 0; i < old.capacity; i++) {
		if (!old.slots[i].id_plus_one)
			continue;
		size_t at = old.slots[i].hash;
		while (index->slots[at & (index->capacity - 1)].id_plus_one)
			at++;
		index->slots[at & (index->capacity - 1)] = old.slots[i];
	}
	free(old.slots);
}

uint32_t intern_index_find(struct intern_index *index, const void *items, size_t count,
			   const void *key, size_t size)
{
	make_room(index);
	uint32_t hash = (uint32_t)hash_bytes(key, size);
	for (size_t at = hash;;) {
		struct intern_slot *slot = candidate(index, hash, &at);
		if (!slot->id_plus_one) {
			*slot = (struct intern_slot){ hash, (uint32_t)count + 1 };
			index->count++;
			return (uint32_t)count;
		}
		if (memcmp((const char *)items + (slot->id_plus_one - 1) * size, key, size) == 0)
			return slot->id_plus_one - 1;
	}
}

void strtab_deinit(struct strtab *table)
{
	vec_free(&table->entries);
	intern_index_deinit(&table->index);
	arena_deinit(&table->arena);
}

static struct intern_slot *string_slot(const struct strtab *table, const void *data, size_t size,
				       uint32_t hash)
{
	for (size_t at = hash;;) {
		struct intern_slot *slot = candidate(&table->index, hash, &at);
		if (!slot->id_plus_one)
			return slot;
		const struct interned *entry = &table->entries.items[slot->id_plus_one - 1];
		if (entry->size == size && (!size || memcmp(entry->data, data, size) == 0))
			return slot;
	}
}

uint32_t strtab_add(struct strtab *table, const void *data, size_t size)
{
	make_room(&table->index);
	uint32_t hash = (uint32_t)hash_bytes(data, size);
	struct intern_slot *slot = string_slot(table, data, size, hash);
	if (!slot->id_plus_one) {
		vec_push(&table->entries,
			 (struct interned){ arena_copy(&table->arena, data, size), size });
		*slot = (struct intern_slot){ hash, (uint32_t)table->entries.count };
		table->index.count++;
	}
	return slot->id_plus_one - 1;
}

bool strtab_find(const struct strtab *table, const void *data, size_t size, uint32_t *id)
{
	if (!table->entries.count)
		return false;
	*id = string_slot(table, data, size, (uint32_t)hash_bytes(data, size))->id_plus_one - 1;
	return *id != UINT32_MAX;
}

size_t strtab_bytes(const struct strtab *table)
{
	return vec_bytes(&table->entries) + intern_index_bytes(&table->index) + table->arena.bytes;
}
