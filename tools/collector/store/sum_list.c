#include "tools/collector/store/sum_list.h"

#define DIGIT_BITS 11
#define DIGITS (1 << DIGIT_BITS)

// A radix sort, over only the bits in which keys differ. qsort() took most of a rollup's time.
void sum_list_sort(sum_list *list, uint64_t mask)
{
	uint64_t varying = 0;
	vec_each(sum, list)
		varying |= (sum->key ^ list->items[0].key) & mask;
	if (!varying)
		return;
	list->capacity = list->count;
	struct sum *from = list->items, *to = mem_resize(NULL, list->capacity, sizeof(*to));
	SCOPED(mem_release) size_t *starts = mem_zeroed(DIGITS + 1, sizeof(*starts));
	while (varying) {
		int shift = __builtin_ctzll(varying);
		varying &= ~((uint64_t)(DIGITS - 1) << shift);
		memset(starts, 0, (DIGITS + 1) * sizeof(*starts));
		for (size_t i = 0; i < list->count; i++)
			starts[(from[i].key >> shift) % DIGITS + 1]++;
		for (size_t i = 1; i < DIGITS; i++)
			starts[i] += starts[i - 1];
		for (size_t i = 0; i < list->count; i++)
			to[starts[(from[i].key >> shift) % DIGITS]++] = from[i];
		list->items = to;
		to = from;
		from = list->items;
	}
	free(to);
}

void sum_list_combine(sum_list *list)
{
	sum_list_sort(list, UINT64_MAX);
	size_t kept = 0;
	vec_each(sum, list) {
		if (kept && list->items[kept - 1].key == sum->key)
			sum_add(&list->items[kept - 1], sum->count, sum->weight);
		else
			list->items[kept++] = *sum;
	}
	list->count = kept;
}
