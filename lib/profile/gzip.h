// gzip, which wraps pprof files and often folded text.
#pragma once

#include <stdbool.h>

#include "base/buf.h"

static inline bool gzip_recognize(const uint8_t *data, size_t size)
{
	return size >= 2 && data[0] == 0x1f && data[1] == 0x8b;
}

// Appends. The size must be under 4 GiB.
void gzip_compress(const uint8_t *data, size_t size, struct buf *out);

// Appends the contents of every member. More than `limit` bytes fails with EFBIG. Damage fails with
// EBADMSG and the offset, and leaves in `out` what came before a cut, but nothing that may be
// wrong.
bool gzip_expand(const uint8_t *data, size_t size, size_t limit, struct buf *out,
		 struct error *err);
