// Indexes of DWARF's tree, each made when it is first needed, so that no level is scanned twice.
#pragma once

#include "base/map.h"
#include "symbols/dwarf_file.h"

#define DWARF_MAX_DEPTH 64

// Zeros but for `file` is ready for use.
struct dwarf_scopes {
	const struct dwarf_file *file;
	struct map tables;
	size_t bytes;
};

void dwarf_scopes_clear(struct dwarf_scopes *scopes); // Leaves it usable.

// The function of a unit that holds the address.
bool dwarf_scopes_function(struct dwarf_scopes *scopes, Dwarf_Die *unit, uint64_t address,
			   Dwarf_Die *out);
// The call that holds the address and was inlined directly into a function or an inlined call.
bool dwarf_scopes_inlined(struct dwarf_scopes *scopes, Dwarf_Die *caller, uint64_t address,
			  Dwarf_Die *out);
// The entries that enclose one, outermost first and without the unit. Returns how many.
size_t dwarf_scopes_around(struct dwarf_scopes *scopes, Dwarf_Die *die,
			   Dwarf_Die out[static DWARF_MAX_DEPTH]);
