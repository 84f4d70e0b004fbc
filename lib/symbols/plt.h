// Stubs in the procedure linkage table, for x86-64 and arm64. Linkers lay them out differently, so
// a stub is known by the slot that its instructions jump through, never by its position.
#pragma once

#include "base/map.h"
#include "symbols/symtab.h"

#define PLT_MAX_SLOTS (256U << 10)

// All zeros is ready for use.
struct plt {
	bool indexed;
	struct map slots; // From a slot's address to its relocation in the file.
};

void plt_deinit(struct plt *plt);

bool plt_has_stubs(const struct image_section *section);

// The linker's name of the function that the stub at the address leads to, or NULL.
const char *plt_find(struct plt *plt, const struct image *image, const struct symtab *symbols,
		     const struct image_section *section, uint64_t address);
