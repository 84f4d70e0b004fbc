// Finds the parts of a perf.data file, and reads all of them but the records.
#pragma once

#include "perfdata/header.h"

struct perf_layout {
	size_t data_start, data_end; // Within the file.
	bool pipe;
	// What is wrong with a file whose records can be read all the same; the code is 0 if
	// nothing.
	struct error flaw;
};

// A header that is not empty describes the file before this one. It is replaced, unless this file
// has none of its own: perf writes the header of a rotated file last.
bool perf_layout_read(const uint8_t *data, size_t size, struct perf_header *header,
		      struct perf_layout *layout, struct error *err);
