#include "symbols/spans.h"

#define FEW 32
#define DIGIT_BITS 11
#define DIGITS (1U << DIGIT_BITS)

static void insertion_sort(struct span *items, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		struct span item = items[i];
		size_t at = i;
		for (; at && items[at - 1].start > item.start; at--)
			items[at] = items[at - 1];
		items[at] = item;
	}
}

// Only the bits in `varying` cost a pass.
static void radix_sort(span_vec *spans, uint64_t varying)
{
	struct span *from = spans->items, *to = mem_resize(NULL, spans->count, sizeof(*to));
	while (varying) {
		int shift = __builtin_ctzll(varying);
		uint32_t places[DIGITS] = { 0 }, total = 0;
		for (size_t i = 0; i < spans->count; i++)
			places[from[i].start >> shift & (DIGITS - 1)]++;
		for (size_t digit = 0; digit < DIGITS; digit++) {
			total += places[digit];
			places[digit] = total - places[digit];
		}
		for (size_t i = 0; i < spans->count; i++)
			to[places[from[i].start >> shift & (DIGITS - 1)]++] = from[i];
		struct span *sorted = to;
		to = from;
		from = sorted;
		varying &= ~((uint64_t)(DIGITS - 1) << shift);
	}
	free(to);
	spans->items = from;
}

void spans_sort(span_vec *spans)
{
	if (!spans->count)
		return;
	spans->items = mem_resize(spans->items, spans->count, sizeof(*spans->items));
	spans->capacity = spans->count;

	uint64_t varying = 0;
	bool sorted = true;
	for (size_t i = 1; i < spans->count; i++) {
		varying |= spans->items[i].start ^ spans->items[0].start;
		sorted &= spans->items[i].start >= spans->items[i - 1].start;
	}
	if (sorted)
		return;
	if (spans->count <= FEW)
		insertion_sort(spans->items, spans->count);
	else
		radix_sort(spans, varying);
}

size_t spans_upto(const span_vec *spans, uint64_t address)
{
	size_t low = 0, high = spans->count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (spans->items[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct span *spans_find(const span_vec *spans, uint64_t address)
{
	size_t at = spans_upto(spans, address);
	for (size_t left = MIN(at, SPANS_MAX_NESTED + 1); left; left--)
		if (span_covers(&spans->items[--at], address))
			return &spans->items[at];
	return NULL;
}
