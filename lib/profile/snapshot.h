// A profile as a .snap file, which is also the body of an upload. See docs/snapshot-format.md.
#pragma once

#include "profile/profile.h"

#define SNAPSHOT_VERSION 1
#define SNAPSHOT_CONTENT_TYPE "application/vnd.perfsnap.snapshot"
#define SNAPSHOT_MAX_BYTES (64 * MIB) // As stored.
#define SNAPSHOT_MAX_PLAIN_BYTES (256 * MIB) // Decompressed.
#define SNAPSHOT_MAX_MEMORY (2 * GIB) // The usual bound on decoding.

// Whether the bytes start as a snapshot of any version does. It needs the first 16.
bool snapshot_recognize(const uint8_t *data, size_t size);

// Appends the file's bytes. Times are rounded down to milliseconds from the start.
bool snapshot_encode(const struct profile *profile, struct buf *out, struct error *err);

// The samples in the order in which a file holds them. The caller frees the list.
NEVER_NULL const struct profile_sample **snapshot_sample_order(const struct profile *profile);

// Checks everything, so that every id in the result is in range. It refuses, before allocating, a
// snapshot that would take more than about `memory` bytes. err->code is EFBIG past a limit, ENOTSUP
// for a later version, and otherwise EBADMSG.
struct profile *snapshot_decode(const uint8_t *data, size_t size, size_t memory, struct error *err);

// The same in far less time, for a profile whose code is only read. Its functions, frames and
// stacks are as the file has them: equal rows may have two ids, and none may be added.
struct profile *snapshot_decode_unindexed(const uint8_t *data, size_t size, size_t memory,
					  struct error *err);
