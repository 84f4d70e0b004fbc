// The files of processes that generate code, held until their samples have been folded. Any thread
// may call these.
#pragma once

#include "base/clock.h"
#include "base/mem.h"
#include "runtimes/jit/author.h"

#define HOLDS_MAX 1024 // Processes, with up to three descriptors each.
// A hold goes once its process has been gone for this long, and for two rounds.
#define HOLDS_KEEP (30 * SECOND)

struct holds;

NEVER_NULL struct holds *holds_create(void);
struct holds *holds_share(struct holds *holds);
void holds_release(struct holds *holds); // For each of the two above.

// Takes what a search has found.
void holds_add(struct holds *holds, struct author *author);

// A copy of what is held for the process that had the pid from `born` until `seen` at least, or
// else author_of(pid). The times are Unix nanoseconds.
struct author holds_lend(struct holds *holds, int32_t pid, int64_t born, int64_t seen);

// Returns how many processes found no room since the last call.
uint64_t holds_begin_round(struct holds *holds);
