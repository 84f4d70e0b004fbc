// Sorted tables of address ranges, which symbols, units and functions all come down to.
#pragma once

#include <stdint.h>

#include "base/vec.h"

struct span {
	uint64_t start;
	uint32_t size;
	uint32_t value; // The owner's.
};

typedef VEC(struct span) span_vec;

// Sorts by start, keeping the order of equals, and gives back the spare capacity.
void spans_sort(span_vec *spans);

// How many of the sorted spans start at or before the address.
size_t spans_upto(const span_vec *spans, uint64_t address);

// The last one that covers the address, or NULL. It looks behind at most SPANS_MAX_NESTED that
// lie within another.
#define SPANS_MAX_NESTED 256
const struct span *spans_find(const span_vec *spans, uint64_t address);

static inline bool span_covers(const struct span *span, uint64_t address)
{
	return address >= span->start && address - span->start < span->size;
}
