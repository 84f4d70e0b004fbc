// Fills in a struct binary_names. Text that does not fit is cut.
#pragma once

#include "symbols/binary.h"

void frames_clear(struct binary_names *names);
// A zeroed frame inside the ones so far, or NULL once frames or text have run out.
struct binary_frame *frames_add(struct binary_names *names);
// Returns its offset.
uint32_t frames_text(struct binary_names *names, const char *text);
// Sets both names of a frame from the linker's. `suffix` goes after the demangled one.
void frames_name(struct binary_names *names, struct binary_frame *frame, const char *linker_name,
		 const char *suffix);
