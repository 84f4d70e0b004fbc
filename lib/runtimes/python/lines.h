// CPython's tables of line numbers.
#pragma once

#include "base/cursor.h"
#include "runtimes/python/format.h"

struct python_lines {
	enum python_line_format format;
	int32_t first_line;
	struct cursor table;
	bool cut; // The table has lost its end.
};

// The line of the instruction at this many bytes into the code; 0 if it has none, or if the table
// does not say.
uint32_t python_line(struct python_lines lines, int32_t instruction);
