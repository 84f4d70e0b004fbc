// zstd, for snapshots and for the rows that the collector makes of them. Any thread may call these.
#pragma once

#include "base/buf.h"

// Each appends a frame that states its size and has a checksum.
void zstd_squeeze(const struct buf *plain, int level, struct buf *out);
void zstd_squeeze_snapshot(const struct buf *message, struct buf *out); // One that we packed.

// As ZSTD_decompress().
size_t zstd_expand(void *to, size_t room, const void *frame, size_t size);
