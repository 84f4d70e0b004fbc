#include "symbols/dwarf_units.h"

#include <dwarf.h>

#define RELEASE_STEP (2 * MIB)
#define MAX_RANGES (1U << 20) // Of one entry.

void dwarf_units_deinit(struct dwarf_units *units)
{
	vec_free(&units->spans);
	map_deinit(&units->listed);
}

void dwarf_units_rewind(struct dwarf_units *units)
{
	units->walked = units->released = units->walked_count = 0;
}

bool dwarf_add_ranges(const struct dwarf_file *file, Dwarf_Die *die, uint32_t value,
		      span_vec *spans)
{
	size_t before = spans->count;
	if (!dwarf_hasattr(die, DW_AT_high_pc) && !dwarf_hasattr(die, DW_AT_ranges))
		return false;
	Dwarf_Addr base, start, end;
	ptrdiff_t next = 0;
	for (size_t i = 0; i < MAX_RANGES && spans->count < DWARF_MAX_SPANS &&
			   (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;
	     i++)
		if (dwarf_file_has_code(file, start, end))
			vec_push(spans, (struct span){ start, end - start, value });
	return spans->count > before;
}

static void read_aranges(struct dwarf_units *units)
{
	const struct dwarf_file *file = units->file;
	struct cursor section = file->sections[DWARF_ARANGES];
	while (cursor_left(&section) && units->listed.count < DWARF_MAX_UNITS) {
		unsigned offset_size;
		struct cursor c = dwarf_take_unit(&section, &offset_size);
		unsigned version = cursor_u16(&c);
		uint64_t unit = dwarf_take_number(&c, offset_size);
		unsigned size = cursor_u8(&c), segment_size = cursor_u8(&c);
		if (version != 2 || (size != 4 && size != 8) || segment_size || unit > UINT32_MAX)
			break;
		size_t length_size = offset_size == 8 ? 12 : 4;
		cursor_take(&c, -(length_size + c.pos) & (2 * size - 1), 1);
		// To the end of the set: a discarded function can look like its terminator.
		while (cursor_left(&c) >= 2 * size && units->spans.count < DWARF_MAX_SPANS) {
			uint64_t start = dwarf_take_number(&c, size);
			uint64_t length = dwarf_take_number(&c, size);
			if (dwarf_file_has_code(file, start, start + length))
				vec_push(&units->spans, (struct span){ start, length, unit });
		}
		map_put(&units->listed, unit, true);
	}
	image_release(file->image, section);
	spans_sort(&units->spans);
}

static bool root_of(const struct dwarf_file *file, uint64_t offset, Dwarf_Die *root, uint64_t *next)
{
	size_t header_size;
	return dwarf_next_unit(file->dwarf, offset, next, &header_size, NULL, NULL, NULL, NULL,
			       NULL, NULL) == 0 &&
	       *next > offset && dwarf_offdie(file->dwarf, offset + header_size, root);
}

// Lets go of the pages between *released and `offset`, once there are enough.
static void release_upto(const struct dwarf_file *file, uint64_t *released, uint64_t offset)
{
	if (offset - *released < RELEASE_STEP)
		return;
	image_release(file->image, cursor_part(file->sections[DWARF_INFO], 0, offset));
	image_release(file->image, file->sections[DWARF_ABBREV]);
	*released = offset;
}

// To reach a unit libdw reads the headers of all before it. Leading it there a step at a time keeps
// a huge file from becoming resident.
static bool walk_to(struct dwarf_units *units, uint64_t offset, Dwarf_Die *root)
{
	uint64_t next;
	for (; units->walked < offset; units->walked = next) {
		if (units->walked_count++ >= DWARF_MAX_UNITS ||
		    !root_of(units->file, units->walked, root, &next))
			return false;
		release_upto(units->file, &units->released, units->walked);
	}
	return root_of(units->file, offset, root, &next);
}

// Some compilers write no .debug_aranges, and one file may hold the work of several.
static void read_unlisted(struct dwarf_units *units)
{
	Dwarf_Die root;
	uint64_t offset = 0, next, released = 0;
	for (size_t count = 0; count < DWARF_MAX_UNITS && offset <= UINT32_MAX &&
			       root_of(units->file, offset, &root, &next);
	     count++, offset = next) {
		if (!map_get(&units->listed, offset))
			dwarf_add_ranges(units->file, &root, offset, &units->spans);
		release_upto(units->file, &released, offset);
	}
	units->walked = MAX(units->walked, offset);
	map_deinit(&units->listed);
	spans_sort(&units->spans);
}

size_t dwarf_units_find(struct dwarf_units *units, uint64_t address, Dwarf_Die *out,
			size_t capacity)
{
	if (!units->has_listed)
		read_aranges(units);
	units->has_listed = true;
	const struct span *last = spans_find(&units->spans, address);
	if (!last && !units->has_all) {
		read_unlisted(units);
		units->has_all = true;
		last = spans_find(&units->spans, address);
	}
	if (!last)
		return 0;
	// Every unit that had a copy of an inline function may claim the one that was kept, which
	// is the first's.
	const struct span *first = last;
	while (first > units->spans.items && first[-1].start == last->start)
		first--;
	size_t count = 0;
	for (const struct span *span = first; span <= last && count < capacity; span++)
		count += span_covers(span, address) && walk_to(units, span->value, &out[count]);
	return count;
}
