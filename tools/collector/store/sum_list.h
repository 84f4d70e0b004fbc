// Counts and weights by a numeric key, in bulk.
#pragma once

#include <stdint.h>

#include "base/vec.h"

struct sum {
	uint64_t key, count;
	int64_t weight;
};

typedef VEC(struct sum) sum_list;

// Totals stop at the ends of their ranges.
static inline void sum_add(struct sum *sum, uint64_t count, int64_t weight)
{
	if (__builtin_add_overflow(sum->weight, weight, &sum->weight))
		sum->weight = weight < 0 ? INT64_MIN : INT64_MAX;
	if (__builtin_add_overflow(sum->count, count, &sum->count))
		sum->count = UINT64_MAX;
}

void sum_list_sort(sum_list *list); // By key. Equal ones keep their order.
void sum_list_combine(sum_list *list); // Sorts, and makes one of each run of equal keys.
