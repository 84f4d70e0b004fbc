// Finds the table by which Go's runtime names its own code, which stripping leaves in place.
#pragma once

#include "symbols/image.h"

// Named for the first release that wrote each.
enum go_format { GO_NONE, GO_1_2, GO_1_13, GO_1_16, GO_1_18, GO_1_20 };

// All zeros is no table. It borrows the image.
struct go_table {
	const struct image *image;
	enum go_format format;
	unsigned quantum; // The unit of steps through the code, in bytes.
	unsigned field_size; // In the index: 4, or a word before Go 1.18.
	uint64_t count; // Of functions.
	uint64_t text; // What their addresses count from.
	uint64_t function_data; // What trees of inlined calls count from since Go 1.18; 0: unknown.
	struct cursor index; // An address and an offset for each function, then the last one's end.
	struct cursor functions, names, unit_files, files, values;
};

bool go_is_program(const struct image *image);
bool go_table_find(const struct image *image, struct go_table *out);

// Reads an address or an offset, in the width that the index has.
static inline uint64_t go_table_field(const struct go_table *table, struct cursor *c)
{
	return table->field_size == 4 ? cursor_u32(c) : cursor_u64(c);
}

// Where a function starts. Number `count` gives the end of the last.
static inline uint64_t go_table_start(const struct go_table *table, uint64_t number)
{
	struct cursor c = cursor_from(table->index, number * 2 * table->field_size);
	return table->text + go_table_field(table, &c);
}
