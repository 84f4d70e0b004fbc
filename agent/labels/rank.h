// Finds a training job's rank in a process's environment, and keeps nothing else of it.
#pragma once

#include <stdint.h>

#include "base/mem.h"

#define RANK_BYTES 10 // With the NUL.
#define RANK_MAX_ENVIRONMENT (256 * KIB) // No more is read.

// `variables` ends with a NULL, and the earliest that is a number wins. `rank` is "" for none.
void rank_find(const char *environment, size_t size, const char *const *variables,
	       char rank[RANK_BYTES]);

// The same for a process; false if it has gone. This reads its memory, which it can make block for
// ever.
bool rank_read(int32_t pid, const char *const *variables, char rank[RANK_BYTES]);
