// A growable run of bytes. All zeros is an empty one.
#pragma once

#include <stdint.h>

#include "base/mem.h"

struct buf {
	uint8_t *data;
	size_t size, capacity;
};

void buf_deinit(struct buf *buf); // Leaves it empty and usable.
// Returns room for `more` bytes after the end; the caller adds what it wrote to size.
NEVER_NULL uint8_t *buf_reserve(struct buf *buf, size_t more);
void buf_append(struct buf *buf, const void *data, size_t size);
void buf_puts(struct buf *buf, const char *text);
void buf_printf(struct buf *buf, const char *fmt, ...) PRINTF(2, 3);
// The contents with a NUL after them, valid until the next change.
NEVER_NULL char *buf_text(struct buf *buf);
