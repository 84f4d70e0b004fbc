// Finds one place in an order without sorting.
#pragma once

#include <stddef.h>
#include <stdint.h>

// The value that would be at `rank`, from 0, if the largest came first. `rank` is under `count`. It
// takes at most seven passes over the values.
int64_t rank_from_top(const int64_t *values, size_t count, size_t rank);
