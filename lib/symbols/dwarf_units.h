// From an address to the units whose code may hold it.
#pragma once

#include "base/map.h"
#include "symbols/dwarf_file.h"
#include "symbols/spans.h"

#define DWARF_MAX_UNITS 100000 // libdw keeps about 1 KB for each.
#define DWARF_MAX_SPANS (2U << 20) // In any one table.

// Zeros but for `file` is ready for use.
struct dwarf_units {
	const struct dwarf_file *file;
	span_vec spans; // Values are the offsets of units.
	struct map listed; // The offsets that .debug_aranges has.
	bool has_listed, has_all;
	uint64_t walked, released; // How far into .debug_info libdw has been led.
	size_t walked_count;
};

void dwarf_units_deinit(struct dwarf_units *units);
void dwarf_units_rewind(struct dwarf_units *units); // After dwarf_file_restart().

// Fills in the root entries of at most `capacity` units, the likeliest first. Returns how many.
size_t dwarf_units_find(struct dwarf_units *units, uint64_t address, Dwarf_Die *out,
			size_t capacity);

// Appends the ranges of code that an entry has. Returns whether it has any.
bool dwarf_add_ranges(const struct dwarf_file *file, Dwarf_Die *die, uint32_t value,
		      span_vec *spans);
