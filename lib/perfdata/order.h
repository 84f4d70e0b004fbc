// Puts records in order of time. perf drains one CPU's buffer after another, so a sample often
// comes before the fork or mapping that it needs. Records with equal times stay in the order given.
#pragma once

#include "base/arena.h"
#include "base/vec.h"

struct order_entry {
	int64_t time;
	const uint8_t *record;
	uint32_t tag; // The caller's, as is the next.
	bool marked;
};

typedef VEC(struct order_entry) order_list;

// All zeros is an empty queue.
struct order {
	order_list entries;
	size_t head; // Entries before it have been taken.
	bool unsorted;
	struct arena copies;
};

void order_deinit(struct order *order); // Leaves it empty and usable.

// Without `copy`, the record is borrowed until it is taken or order_detach() is called.
void order_push(struct order *order, int64_t time, const uint8_t *record, uint32_t tag, bool copy);

// Takes the oldest entry if it is older than `before`. Its record lasts until order_detach().
bool order_take(struct order *order, int64_t before, struct order_entry *entry);

// Copies the records that still wait, and frees the rest.
void order_detach(struct order *order);

static inline size_t order_count(const struct order *order)
{
	return order->entries.count - order->head;
}

static inline size_t order_bytes(const struct order *order)
{
	return order->entries.count * sizeof(struct order_entry) + order->copies.bytes;
}
