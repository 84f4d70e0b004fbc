// Inlined calls, files and lines from DWARF, read only around the addresses that are asked for.
#pragma once

#include "symbols/binary.h"
#include "symbols/image.h"

struct dwarf_names;

// Borrows the images, of which `alt` may be closed. It decompresses at most `allowance` bytes.
// NULL if that is too little, or if there is no usable DWARF.
struct dwarf_names *dwarf_names_create(const struct image *image, const struct image *alt,
				       size_t allowance);
void dwarf_names_destroy(struct dwarf_names *names); // Accepts NULL.

// `out` has the real function's frame if a symbol names it, and is otherwise empty.
void dwarf_names_add(struct dwarf_names *names, uint64_t address, struct binary_names *out);
