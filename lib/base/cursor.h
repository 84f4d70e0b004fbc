// Checked reads of untrusted bytes, in the machine's byte order and at any alignment.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

// A read past the end gives zeros and sets `overrun` for good, so that a parser can read a whole
// record and must then check once, before it uses any of it.
struct cursor {
	const uint8_t *data; // Borrowed.
	size_t size, pos; // pos <= size.
	bool overrun;
};

static inline struct cursor cursor_over(const void *data, size_t size)
{
	return (struct cursor){ .data = data, .size = size };
}

static inline size_t cursor_left(const struct cursor *c)
{
	return c->size - c->pos;
}

// Steps over count items of `size` bytes. Returns where they start, or NULL after an overrun.
static inline const uint8_t *cursor_take(struct cursor *c, uint64_t count, size_t size)
{
	uint64_t bytes;
	if (__builtin_mul_overflow(count, size, &bytes) || bytes > cursor_left(c)) {
		c->overrun = true;
		c->pos = c->size;
		return NULL;
	}
	c->pos += bytes;
	return c->data ? c->data + c->pos - bytes : NULL;
}

static inline void cursor_copy(struct cursor *c, void *out, size_t size)
{
	const uint8_t *from = cursor_take(c, 1, size);
	if (from)
		memcpy(out, from, size);
	else
		memset(out, 0, size);
}

#define CURSOR_READER(bits)                                           \
	static inline uint##bits##_t cursor_u##bits(struct cursor *c) \
	{                                                             \
		uint##bits##_t value;                                 \
		cursor_copy(c, &value, sizeof(value));                \
		return value;                                         \
	}
CURSOR_READER(8)
CURSOR_READER(16)
CURSOR_READER(32)
CURSOR_READER(64)

// Item `at` of an array whose bounds the caller has checked.
static inline uint64_t load_u64(const uint8_t *array, size_t at)
{
	uint64_t value;
	memcpy(&value, array + at * sizeof(value), sizeof(value));
	return value;
}
