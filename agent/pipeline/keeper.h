// --keep-recordings: saves each file and its context, as fold/context.h lays them out. A replay
// needs every file from the first on, so at the cap or after a failure it warns and keeps no more.
#pragma once

#include "base/buf.h"

struct keeper; // Belongs to one thread at a time.

// Recordings that are already in the folder stay, and count towards `cap` bytes.
struct keeper *keeper_create(const char *path, int64_t cap, struct error *err);
void keeper_destroy(struct keeper *keeper); // Accepts NULL, as do the rest.

bool keeper_is_keeping(const struct keeper *keeper);
void keeper_add_context(struct keeper *keeper, const struct buf *context);
void keeper_add_late_context(struct keeper *keeper,
			     const struct buf *context); // For the last file.
void keeper_add_file(struct keeper *keeper, int fd, int64_t bytes); // fd is borrowed.
