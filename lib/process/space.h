// The executable mappings of a process. A child shares its parent's until either maps something.
#pragma once

#include "symbols/modules.h"

#define SPACE_MAX_MAPPINGS 16384 // In one process.

struct mapping {
	uint64_t start, end, offset;
	struct binding binding;
};

struct space {
	uint32_t refs;
	VEC(struct mapping) mappings; // In order, and apart.
};

// NULL is the empty space. *total counts the mappings of all spaces.
struct space *space_share(struct space *space);
void space_release(struct space **slot, size_t *total);

// Replaces whatever the mapping overlaps, and takes its binding. Without `room`, or past the limit,
// it only clears the range, and returns false.
bool space_map(struct space **slot, struct mapping mapping, bool room, size_t *total);

// The position of the first mapping that ends after the address.
static inline size_t space_search(const struct space *space, uint64_t address)
{
	size_t low = 0, high = space->mappings.count;
	while (low < high) {
		size_t middle = (low + high) / 2;
		if (space->mappings.items[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static inline struct mapping *space_find(const struct space *space, uint64_t address)
{
	if (!space)
		return NULL;
	size_t at = space_search(space, address);
	return at < space->mappings.count && space->mappings.items[at].start <= address
		       ? &space->mappings.items[at]
		       : NULL;
}
