#include "perfdata/order.h"

#include "perfdata/record.h"

void order_deinit(struct order *order)
{
	vec_free(&order->entries);
	arena_deinit(&order->copies);
	*order = (struct order){ 0 };
}

void order_push(struct order *order, struct order_entry entry, bool copy)
{
	if (copy)
		entry.record = arena_copy(&order->copies, entry.record,
					  perf_record_head(entry.record).size);
	if (order_count(order) && entry.time < order->entries.items[order->entries.count - 1].time)
		order->unsorted = true;
	vec_push(&order->entries, entry);
}

static size_t end_of_run(const struct order_entry *entries, size_t start, size_t count)
{
	size_t end = MIN(start + 1, count);
	while (end < count && entries[end - 1].time <= entries[end].time)
		end++;
	return end;
}

// Merges each run of ascending times with the next, and returns how many runs that leaves.
static size_t merge_runs(const struct order_entry *from, struct order_entry *to, size_t count)
{
	size_t runs = 0;
	for (size_t start = 0, end; start < count; start = end, runs++) {
		size_t middle = end_of_run(from, start, count);
		end = end_of_run(from, middle, count);
		for (size_t left = start, right = middle, at = start; at < end; at++) {
			bool take_left = right == end ||
					 (left < middle && from[left].time <= from[right].time);
			to[at] = from[take_left ? left++ : right++];
		}
	}
	return runs;
}

// Each buffer's records are in order already, so there are few runs to merge.
static void sort(struct order *order)
{
	size_t count = order_count(order);
	SCOPED(mem_release) struct order_entry *scratch = mem_resize(NULL, count, sizeof(*scratch));
	struct order_entry *entries = order->entries.items + order->head;
	do {
		merge_runs(entries, scratch, count);
	} while (merge_runs(scratch, entries, count) > 1);
	order->unsorted = false;
}

bool order_take(struct order *order, int64_t before, struct order_entry *entry)
{
	if (order->unsorted)
		sort(order);
	if (!order_count(order) || order->entries.items[order->head].time >= before)
		return false;
	*entry = order->entries.items[order->head++];
	// Sorting sends the reads back and forth through the file, which the hardware cannot
	// foresee.
	if (order_count(order) > 4)
		__builtin_prefetch(order->entries.items[order->head + 4].record);
	return true;
}

void order_detach(struct order *order)
{
	struct order old = *order;
	*order = (struct order){ 0 };
	for (size_t i = old.head; i < old.entries.count; i++)
		order_push(order, old.entries.items[i], true);
	order_deinit(&old);
}
