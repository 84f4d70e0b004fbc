// Reads a stream of JSON in pieces of any size, and keeps only the members that are wanted. So a
// pod costs memory for its names alone, and its containers' environments are never held.
#pragma once

#include <jansson.h>

#include "base/buf.h"

#define SIEVE_MAX_BYTES (256 * KIB) // That are kept of one value. A larger one is passed over.
#define SIEVE_MAX_KEY 320

// Set the first five, and leave the rest zero.
struct sieve {
	// NULL-terminated; the second may be NULL. Any other member, at any depth, gets the value
	// 0.
	const char *const *keys, *const *more_keys;
	// The objects of an array this deep are given one by one, and left out of the whole. 1 is
	// an array at the top, and 0 is none.
	size_t item_depth;
	// Gets each item and each whole value, which it borrows. NULL is one that was too large.
	bool (*take)(void *context, const json_t *value, bool whole, struct error *err);
	void *context;

	struct sieve_text {
		struct buf bytes;
		bool too_large;
	} whole, item;
	size_t depth,
		skip_depth; // The second is of the object whose member is being dropped, or 0.
	bool in_string, escaped, among_items;
	char key[SIEVE_MAX_KEY + 1]; // The latest string.
	size_t key_size;
};

void sieve_deinit(struct sieve *sieve);
// Fails if the text is not JSON, as far as that shows in what is kept, or if `take` does.
bool sieve_feed(struct sieve *sieve, const uint8_t *data, size_t size, struct error *err);

// NULL unless the member is a string that is not empty. `object` may be anything, or NULL.
static inline const char *sieve_string(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));
	return text && *text ? text : NULL;
}
