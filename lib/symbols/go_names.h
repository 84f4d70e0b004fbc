// Functions, inlined calls, files and lines from Go's own table.
#pragma once

#include "symbols/binary.h"
#include "symbols/go_table.h"

// Adds the frames to an empty `out`, or returns false if the address is not in Go code. Without
// `lines` it adds one, with only a name.
bool go_names(const struct go_table *table, uint64_t address, bool lines, struct binary_names *out);
