#include "perfdata/order.h"

#include "perfdata/record.h"

#define LOOK_AHEAD 12 // Records.
#define LINE_BYTES 64
#define FETCHED_BYTES 1024 // Of a record: its chain, its registers and the innermost frames.

void order_deinit(struct order *order)
{
	vec_free(&order->entries);
	arena_deinit(&order->copies);
	*order = (struct order){ 0 };
}

void order_push(struct order *order, int64_t time, const uint8_t *record, uint32_t tag, bool copy)
{
	if (copy)
		record = arena_copy(&order->copies, record, perf_record_head(record).size);
	if (order_count(order) && time < order->entries.items[order->entries.count - 1].time)
		order->unsorted = true;
	vec_push(&order->entries, (struct order_entry){ time, record, tag });
}

static size_t end_of_run(const struct order_entry *entries, size_t start, size_t count)
{
	size_t end = MIN(start + 1, count);
	while (end < count && entries[end - 1].time <= entries[end].time)
		end++;
	return end;
}

// How many of the entries, which are in order, are no later than `time`.
static size_t count_upto(const struct order_entry *entries, size_t count, int64_t time)
{
	size_t low = 0;
	while (low < count) {
		size_t middle = low + (count - low) / 2;
		if (entries[middle].time <= time)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

// Merges the run before `middle` with the one from there on. Only where they overlap do they move.
static void merge(struct order_entry *entries, size_t middle, size_t count, order_list *scratch)
{
	size_t at = count_upto(entries, middle, entries[middle].time), moved = middle - at;
	vec_reserve(scratch, moved);
	memcpy(scratch->items, entries + at, moved * sizeof(*entries));
	for (size_t left = 0, right = middle; left < moved; at++) {
		bool take_left = right == count || scratch->items[left].time <= entries[right].time;
		entries[at] = *(take_left ? &scratch->items[left] : &entries[right]);
		left += take_left;
		right += !take_left;
	}
}

// Each buffer's records are in order already, and overlap only those of the same few rounds. Runs
// are merged in pairs, then pairs of pairs, as a binary count of them carries.
static void sort(struct order *order)
{
	struct order_entry *entries = order->entries.items + order->head;
	order_list scratch = { 0 };
	size_t starts[64], depth = 0, count = order_count(order);
	for (size_t end = 0, runs = 1; end < count; runs++) {
		starts[depth++] = end;
		end = end_of_run(entries, end, count);
		for (size_t carry = runs; depth > 1 && (carry % 2 == 0 || end == count);
		     carry /= 2) {
			size_t middle = starts[--depth], start = starts[depth - 1];
			merge(entries + start, middle - start, end - start, &scratch);
		}
	}
	vec_free(&scratch);
	order->unsorted = false;
}

bool order_take(struct order *order, int64_t before, struct order_entry *entry)
{
	if (order->unsorted)
		sort(order);
	if (!order_count(order) || order->entries.items[order->head].time >= before)
		return false;
	*entry = order->entries.items[order->head++];
	if (order_count(order) <= LOOK_AHEAD)
		return true;
	// Sorting sends the reads back and forth through the file, which the hardware cannot
	// foresee. In a function of their own, gcc would drop these as having no effect.
	const struct order_entry *next = order->entries.items + order->head;
	__builtin_prefetch(next[LOOK_AHEAD].record);
	size_t size = perf_record_head(next[1].record).size;
	for (size_t at = LINE_BYTES; at < MIN(size, FETCHED_BYTES); at += LINE_BYTES)
		__builtin_prefetch(next[1].record + at);
	__builtin_prefetch(next[1].record + size - 1);
	return true;
}

void order_detach(struct order *order)
{
	struct order old = *order;
	*order = (struct order){ 0 };
	for (size_t i = old.head; i < old.entries.count; i++) {
		const struct order_entry *entry = &old.entries.items[i];
		order_push(order, entry->time, entry->record, entry->tag, true);
	}
	order_deinit(&old);
}
