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
static inline void total_add(int64_t *total, int64_t more)
{
	if (__builtin_add_overflow(*total, more, total))
		*total = more < 0 ? INT64_MIN : INT64_MAX;
}

static inline void sum_add(struct sum *sum, uint64_t count, int64_t weight)
{
	total_add(&sum->weight, weight);
	if (__builtin_add_overflow(sum->count, count, &sum->count))
		sum->count = UINT64_MAX;
}

// By the bits of the key that `mask` has. Equal ones keep their order.
void sum_list_sort(sum_list *list, uint64_t mask);
void sum_list_combine(sum_list *list); // Sorts, and makes one of each run of equal keys.
