// Reads a snapshot, pprof or folded text, gzipped or not, and tells them apart by their content.
#pragma once

#include "profile/profile.h"

#define INPUT_MAX_MEMORY (4 * GIB) // The usual bound.

// Returns whether all of it was read. The caller owns *profile, which after a failure holds what
// was readable, or is NULL. *format is "snapshot", "pprof" or "folded". Reading stops, with EFBIG,
// rather than take much more than `memory` bytes.
bool input_decode(const uint8_t *data, size_t size, size_t memory, struct profile **profile,
		  const char **format, struct error *err);
