// Reads of a JVM's memory. They can block, so they belong on an opener's thread.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"

#define PEEK_LINE 512
#define PEEK_LINES 64
#define PEEK_MAX_SEALS 4

// As with a cursor, a read that fails gives zeros and sets `failed`, to be checked once at the end.
struct peek {
	int fd; // Of /proc/PID/mem. It stays with one program, whatever becomes of the pid.
	bool failed;
	bool ended; // The program has exited or execed.
	uint64_t tags[PEEK_LINES]; // Each line's address plus one, or 0.
	uint8_t lines[PEEK_LINES][PEEK_LINE];
};

// Bits of the JVM's memory that stay the same for as long as what was read from it holds.
struct seal {
	uint64_t address, mask, value;
};

void peek_begin(struct peek *peek); // Forgets what was read, and any failure.

void peek_bytes(struct peek *peek, uint64_t address, void *out, size_t size);
// Appends the bytes from `start` to `end`. It fails if there are more than `limit`.
void peek_range(struct peek *peek, uint64_t start, uint64_t end, size_t limit, struct buf *out);
void peek_text(struct peek *peek, uint64_t address, char *out, size_t capacity); // May be cut.
uint64_t peek_number(struct peek *peek, uint64_t address, size_t size); // Of up to 8 bytes.

static inline uint64_t peek_u64(struct peek *peek, uint64_t address)
{
	return peek_number(peek, address, 8);
}

static inline uint64_t peek_u16(struct peek *peek, uint64_t address)
{
	return peek_number(peek, address, 2);
}

// A signed 32-bit offset, ready to be added to an address.
static inline uint64_t peek_int(struct peek *peek, uint64_t address)
{
	return (uint64_t)(int32_t)peek_number(peek, address, 4);
}

struct seal peek_seal(struct peek *peek, uint64_t address, uint64_t mask);
bool peek_seals_hold(struct peek *peek, const struct seal seals[PEEK_MAX_SEALS]);
