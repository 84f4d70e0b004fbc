// Shares one query's work among a few threads.
#pragma once

#include <stddef.h>

// Each has tables of its own, so more would cost more memory than they save time.
#define MAX_HANDS 4

size_t hands_available(void); // From 1 to MAX_HANDS.

// Calls `work` with each of `count` items of `size` bytes at once, and returns when all have. The
// first is on the caller's thread. Others may be left out, so they must share what there is to do.
void hands_run(void *(*work)(void *item), void *items, size_t count, size_t size);
