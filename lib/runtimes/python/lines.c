#include "runtimes/python/lines.h"

#define RANGE_WITHOUT_LINE (-128)

// What the first byte of an entry in a table of locations says of the rest.
enum location_form {
	LOCATION_SAME_LINE = 10, // As are those below. The next two are 1 and 2 lines on.
	LOCATION_NO_COLUMNS = 13,
	LOCATION_LONG = 14,
	LOCATION_NONE = 15,
};

// Pairs of how far on the next line starts, and by how much it differs.
static int64_t search_lnotab(struct python_lines *lines, int64_t instruction)
{
	int64_t line = lines->first_line, start = 0;
	while (cursor_left(&lines->table) >= 2) {
		start += cursor_u8(&lines->table);
		if (start > instruction)
			return line;
		line += (int8_t)cursor_u8(&lines->table);
	}
	return lines->cut ? 0 : line;
}

// Pairs of the length of a range, and by how much its line differs.
static int64_t search_ranges(struct python_lines *lines, int64_t instruction)
{
	int64_t line = lines->first_line, end = 0;
	while (cursor_left(&lines->table) >= 2) {
		end += cursor_u8(&lines->table);
		int8_t change = (int8_t)cursor_u8(&lines->table);
		line += change == RANGE_WITHOUT_LINE ? 0 : change;
		if (end > instruction)
			return change == RANGE_WITHOUT_LINE ? 0 : line;
	}
	return 0;
}

// Six bits to a byte, lowest first, with the sign in the lowest bit of all.
static int64_t read_change(struct cursor *table)
{
	int64_t value = 0;
	uint8_t byte = 0x40;
	for (unsigned shift = 0; byte & 0x40 && shift < 36; shift += 6) {
		byte = cursor_u8(table);
		value |= (int64_t)(byte & 0x3f) << shift;
	}
	return value & 1 ? -(value >> 1) : value >> 1;
}

// Only the first byte of an entry has its top bit, so columns need no decoding.
static int64_t search_locations(struct python_lines *lines, int64_t instruction)
{
	int64_t line = lines->first_line, end = 0;
	while (cursor_left(&lines->table)) {
		uint8_t head = cursor_u8(&lines->table);
		if (!(head & 0x80))
			continue;
		int form = head >> 3 & 15;
		if (form == LOCATION_NO_COLUMNS || form == LOCATION_LONG)
			line += read_change(&lines->table);
		else if (form > LOCATION_SAME_LINE && form != LOCATION_NONE)
			line += form - LOCATION_SAME_LINE;
		end += INT64_C(2) * ((head & 7) + 1);
		if (end > instruction)
			return form == LOCATION_NONE || lines->table.overrun ? 0 : line;
	}
	return 0;
}

uint32_t python_line(struct python_lines lines, int32_t instruction)
{
	int64_t line = 0;
	if (instruction < 0)
		line = lines.first_line;
	else if (lines.format == PYTHON_LNOTAB)
		line = search_lnotab(&lines, instruction);
	else if (lines.format == PYTHON_LINE_RANGES)
		line = search_ranges(&lines, instruction);
	else if (lines.format == PYTHON_LOCATIONS)
		line = search_locations(&lines, instruction);
	return line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
}
