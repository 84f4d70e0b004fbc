#include "base/near.h"

#include <ctype.h>
#include <string.h>

#define MAX_COMPARED 128 // Bytes of each name.
#define COST_OF_EDIT 8 // In bytes that a name has around a perfect match.

void near_deinit(struct near *near)
{
	for (size_t i = 0; i < NEAR_NAMES; i++)
		free(near->names[i]);
}

static int plain(char letter)
{
	return isalnum((unsigned char)letter) ? tolower((unsigned char)letter) : '_';
}

// The fewest edits that make `wanted` of some part of `name`. Case and punctuation are free.
static size_t edits_within(const char *wanted, size_t length, const char *name)
{
	size_t row[MAX_COMPARED + 1], least = length;
	for (size_t i = 0; i <= length; i++)
		row[i] = i;
	for (size_t j = 0; j < MAX_COMPARED && name[j]; j++) {
		for (size_t i = 1, diagonal = 0; i <= length; i++) {
			size_t swapped = diagonal + (plain(wanted[i - 1]) != plain(name[j]));
			diagonal = row[i];
			row[i] = MIN(swapped, MIN(row[i], row[i - 1]) + 1);
		}
		least = MIN(least, row[length]);
	}
	return least;
}

void near_offer(struct near *near, const char *name)
{
	size_t length = strnlen(near->wanted, MAX_COMPARED);
	size_t edits = edits_within(near->wanted, length, name);
	if (edits > length / 3)
		return;
	size_t distance = edits * COST_OF_EDIT + MAX(strlen(name), length) - length, at = 0;
	for (; at < NEAR_NAMES && near->names[at] && near->distances[at] <= distance; at++)
		if (strcmp(near->names[at], name) == 0)
			return;
	if (at == NEAR_NAMES)
		return;
	free(near->names[NEAR_NAMES - 1]);
	for (size_t i = NEAR_NAMES - 1; i > at; i--) {
		near->names[i] = near->names[i - 1];
		near->distances[i] = near->distances[i - 1];
	}
	near->names[at] = mem_string(name);
	near->distances[at] = distance;
}

void near_append(const struct near *near, struct buf *out)
{
	for (size_t i = 0; i < NEAR_NAMES && near->names[i]; i++) {
		bool last = i + 1 == NEAR_NAMES || !near->names[i + 1];
		buf_printf(out, "%s%s", !i ? "" : last ? " or " : ", ", near->names[i]);
	}
}
