// Cuts a run of items into parts whose encodings fit a size, by trial:
//
//	for (struct splitter part = splitter_over(0, total, limit); part.count;)
//		if (splitter_accept(&part, encode(part.first, part.count)))
//			keep the encoding;
#pragma once

#include "base/mem.h"

#define SPLITTER_MAX_ITEMS 16000 // As many samples as Pyroscope takes in one profile.

struct splitter {
	size_t first, count; // The part to try. A count of 0 is the end.
	unsigned number; // How many were accepted before it.
	size_t end, limit;
};

static inline struct splitter splitter_over(size_t first, size_t end, size_t limit)
{
	return (struct splitter){ first, MIN(end - first, SPLITTER_MAX_ITEMS), 0, end, limit };
}

// Moves on to the next part, or to a smaller try. A single item is accepted at any size.
static inline bool splitter_accept(struct splitter *part, size_t bytes)
{
	bool fits = bytes <= part->limit || part->count == 1;
	size_t guess = part->count * part->limit / MAX(bytes, 1) * 7 / 8;
	if (fits) {
		part->first += part->count;
		part->number++;
	}
	part->count = MIN(MIN(MAX(guess, 1), SPLITTER_MAX_ITEMS), part->end - part->first);
	return fits;
}
