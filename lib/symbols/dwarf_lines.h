// One unit's line table. libdw would expand and keep every row, and would mix the rows of discarded
// functions with real ones; this keeps a place to resume from for every few dozen.
#pragma once

#include "symbols/dwarf_file.h"

#define DWARF_LINES_MAX_FILES (256U << 10)
#define DWARF_LINES_MAX_MARKS (256U << 10)
#define DWARF_PATH_MAX 1024

struct dwarf_lines;

struct dwarf_place {
	uint32_t file, line;
	uint32_t discriminator; // Tells apart the branches and calls of one line.
};

// `offset` is the table's, in .debug_line. It borrows both files and the unit's folder. A damaged
// table gives an empty one.
struct dwarf_lines *dwarf_lines_create(const struct dwarf_file *file, const struct dwarf_file *alt,
				       uint64_t offset, const char *folder);
void dwarf_lines_destroy(struct dwarf_lines *lines); // Accepts NULL.
size_t dwarf_lines_bytes(const struct dwarf_lines *lines);

bool dwarf_lines_find(const struct dwarf_lines *lines, uint64_t address, struct dwarf_place *out);
// The path of a file by its number, or "".
void dwarf_lines_path(const struct dwarf_lines *lines, uint64_t file,
		      char out[static DWARF_PATH_MAX]);
