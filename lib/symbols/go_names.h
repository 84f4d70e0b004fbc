// Functions, inlined calls, files and lines from Go's own table.
#pragma once

#include "symbols/binary.h"
#include "symbols/go_table.h"

// Adds the frames to an empty `out`, or returns false if the address is not in Go code. Without
// `lines` it adds one, with only a name.
bool go_names(const struct go_table *table, uint64_t address, bool lines, struct binary_names *out);

struct go_frame {
	const char *name; // Of the real function. It lives as long as the image.
	int32_t size; // How far the stack pointer has moved since the function began.
	bool writes_sp; // Somewhere it sets the stack pointer in a way that `size` does not follow.
};

// For unwinding. False if the address is not in Go code.
bool go_frame(const struct go_table *table, uint64_t address, struct go_frame *out);
