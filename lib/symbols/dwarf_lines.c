#include "symbols/dwarf_lines.h"

#include <dwarf.h>

#include "base/text.h"
#include "symbols/spans.h"

#define ROWS_PER_MARK 64

struct path {
	const char *name;
	uint64_t folder;
};

typedef VEC(struct path) path_vec;

// The machine's state just after a row, less the address, which its span has.
struct mark {
	uint32_t pos;
	struct dwarf_place place;
};

struct dwarf_lines {
	const char *folder;
	path_vec folders, files; // By the numbers that the table uses.
	struct cursor program, operand_counts;
	uint8_t instruction_size, line_range, first_special;
	int8_t line_base;
	span_vec spans; // Values are indexes of marks.
	VEC(struct mark) marks;
};

struct header {
	const struct dwarf_file *file, *alt;
	struct cursor c;
	unsigned offset_size;
};

static const char *take_text(struct cursor *c)
{
	const char *text = cursor_text_at(*c, c->pos);
	cursor_take(c, strlen(text) + 1, 1);
	return text;
}

// A field of a DWARF 5 entry gives either a text or a number.
static const char *take_field(struct header *header, uint64_t form, uint64_t *number)
{
	struct cursor *c = &header->c;
	switch (form) {
	case DW_FORM_string:
		return take_text(c);
	case DW_FORM_line_strp:
		return cursor_text_at(header->file->sections[DWARF_LINE_STR],
				      dwarf_take_number(c, header->offset_size));
	case DW_FORM_strp:
		return cursor_text_at(header->file->sections[DWARF_STR],
				      dwarf_take_number(c, header->offset_size));
	case DW_FORM_GNU_strp_alt:
	case DW_FORM_strp_sup:
		return cursor_text_at(header->alt->sections[DWARF_STR],
				      dwarf_take_number(c, header->offset_size));
	case DW_FORM_udata:
		*number = cursor_uleb(c);
		break;
	case DW_FORM_data1:
		*number = cursor_u8(c);
		break;
	case DW_FORM_data2:
		*number = cursor_u16(c);
		break;
	case DW_FORM_data4:
	case DW_FORM_data8:
		*number = dwarf_take_number(c, form == DW_FORM_data8 ? 8 : 4);
		break;
	case DW_FORM_data16:
		cursor_take(c, 16, 1);
		break;
	case DW_FORM_block:
		cursor_take(c, cursor_uleb(c), 1);
		break;
	default:
		c->overrun = true;
	}
	return "";
}

static void take_paths(struct header *header, path_vec *paths)
{
	struct cursor *c = &header->c;
	unsigned fields = cursor_u8(c);
	struct cursor formats = *c;
	for (unsigned i = 0; i < 2 * fields; i++)
		cursor_uleb(c);
	uint64_t count = cursor_uleb(c);
	c->overrun |= count > DWARF_LINES_MAX_FILES || (count && !fields);
	while (paths->count < count && !c->overrun) {
		struct path path = { "" };
		struct cursor format = formats;
		for (unsigned i = 0; i < fields; i++) {
			uint64_t kind = cursor_uleb(&format), number = 0;
			const char *text = take_field(header, cursor_uleb(&format), &number);
			if (kind == DW_LNCT_path)
				path.name = text;
			if (kind == DW_LNCT_directory_index)
				path.folder = number;
		}
		vec_push(paths, path);
	}
}

// Before DWARF 5, numbers count from 1 and a list ends with an empty name.
static void take_old_paths(struct cursor *c, path_vec *paths, bool are_files)
{
	vec_push(paths, (struct path){ "" });
	for (const char *name; (name = take_text(c))[0] && !c->overrun;) {
		vec_push(paths, (struct path){ name, are_files ? cursor_uleb(c) : 0 });
		for (int i = 0; are_files && i < 2; i++)
			cursor_uleb(c); // Its time and size.
		c->overrun |= paths->count > DWARF_LINES_MAX_FILES;
	}
}

static bool read_header(struct dwarf_lines *lines, struct header *header)
{
	struct cursor *c = &header->c;
	unsigned version = cursor_u16(c);
	if (version >= 5)
		cursor_u16(c); // The sizes of addresses and segments.
	uint64_t size = dwarf_take_number(c, header->offset_size);
	struct cursor rest = cursor_from(*c, c->pos);
	lines->program = cursor_from(rest, size);
	*c = cursor_part(rest, 0, size);
	lines->instruction_size = cursor_u8(c);
	cursor_take(c, version >= 4 ? 2 : 1, 1); // Operations per instruction, and is_stmt.
	lines->line_base = (int8_t)cursor_u8(c);
	lines->line_range = cursor_u8(c);
	lines->first_special = cursor_u8(c);
	if (version < 2 || version > 5 || !lines->line_range || !lines->first_special)
		return false;
	lines->operand_counts = cursor_part(*c, c->pos, lines->first_special - 1);
	cursor_take(c, lines->first_special - 1, 1);
	if (version >= 5) {
		take_paths(header, &lines->folders);
		take_paths(header, &lines->files);
	} else {
		take_old_paths(c, &lines->folders, false);
		take_old_paths(c, &lines->files, true);
	}
	return !c->overrun && lines->program.size <= UINT32_MAX;
}

struct machine {
	struct cursor c;
	uint64_t address;
	struct dwarf_place place;
	bool ended; // This row is the address after a sequence.
};

static uint32_t take_signed(struct cursor *c)
{
	size_t start = c->pos;
	uint64_t value = cursor_uleb(c), bits = (c->pos - start) * 7;
	return bits && bits < 64 && value >> (bits - 1) ? value - (1ULL << bits) : value;
}

static bool run_extended(struct machine *m)
{
	uint64_t size = cursor_uleb(&m->c);
	struct cursor operands = cursor_part(m->c, m->c.pos, size);
	cursor_take(&m->c, size, 1);
	uint8_t code = cursor_u8(&operands);
	if (code == DW_LNE_set_address)
		m->address = dwarf_take_number(&operands, cursor_left(&operands));
	if (code == DW_LNE_set_discriminator)
		m->place.discriminator = cursor_uleb(&operands);
	m->ended = code == DW_LNE_end_sequence;
	return m->ended;
}

static inline bool next_row(const struct dwarf_lines *lines, struct machine *m)
{
	if (m->ended)
		*m = (struct machine){ m->c, .place = { .file = 1, .line = 1 } };
	m->place.discriminator = 0; // It lasts for one row.
	while (cursor_left(&m->c) && !m->c.overrun) {
		uint8_t code = m->c.data[m->c.pos++];
		if (code >= lines->first_special) {
			code -= lines->first_special;
			m->address += code / lines->line_range * lines->instruction_size;
			m->place.line += lines->line_base + code % lines->line_range;
			return true;
		}
		switch (code) {
		case 0:
			if (run_extended(m))
				return true;
			break;
		case DW_LNS_copy:
			return true;
		case DW_LNS_advance_pc:
			m->address += cursor_uleb(&m->c) * lines->instruction_size;
			break;
		case DW_LNS_advance_line:
			m->place.line += take_signed(&m->c);
			break;
		case DW_LNS_set_file:
			m->place.file = cursor_uleb(&m->c);
			break;
		case DW_LNS_const_add_pc:
			m->address += (255 - lines->first_special) / lines->line_range *
				      lines->instruction_size;
			break;
		case DW_LNS_fixed_advance_pc:
			m->address += cursor_u16(&m->c);
			break;
		default:
			for (int left = lines->operand_counts.data[code - 1]; left; left--)
				cursor_uleb(&m->c);
		}
	}
	return false;
}

static void place_marks(struct dwarf_lines *lines, const struct dwarf_file *file)
{
	struct machine m = { lines->program, .ended = true };
	struct mark mark = { 0 };
	uint64_t start = 0;
	bool discarded = false;
	for (size_t rows = 0; next_row(lines, &m) && lines->marks.count < DWARF_LINES_MAX_MARKS;
	     rows = m.ended ? 0 : rows + 1) {
		if (rows % ROWS_PER_MARK && !m.ended)
			continue;
		if (!rows)
			discarded = !dwarf_file_has_code(file, m.address, m.address + 1);
		if (rows && !discarded && dwarf_file_has_code(file, start, m.address)) {
			vec_push(&lines->spans,
				 (struct span){ start, m.address - start, lines->marks.count });
			vec_push(&lines->marks, mark);
		}
		start = m.address;
		mark = (struct mark){ m.c.pos, m.place };
	}
	spans_sort(&lines->spans);
	image_release(file->image, lines->program);
}

struct dwarf_lines *dwarf_lines_create(const struct dwarf_file *file, const struct dwarf_file *alt,
				       uint64_t offset, const char *folder)
{
	struct dwarf_lines *lines = mem_zeroed(1, sizeof(*lines));
	lines->folder = folder;
	struct cursor section = cursor_from(file->sections[DWARF_LINE], offset);
	struct header header = { file, alt };
	header.c = dwarf_take_unit(&section, &header.offset_size);
	if (read_header(lines, &header))
		place_marks(lines, file);
	else
		vec_free(&lines->files);
	return lines;
}

void dwarf_lines_destroy(struct dwarf_lines *lines)
{
	if (!lines)
		return;
	vec_free(&lines->folders);
	vec_free(&lines->files);
	vec_free(&lines->spans);
	vec_free(&lines->marks);
	free(lines);
}

size_t dwarf_lines_bytes(const struct dwarf_lines *lines)
{
	return sizeof(*lines) + vec_bytes(&lines->folders) + vec_bytes(&lines->files) +
	       vec_bytes(&lines->spans) + vec_bytes(&lines->marks);
}

bool dwarf_lines_find(const struct dwarf_lines *lines, uint64_t address, struct dwarf_place *out)
{
	const struct span *span = spans_find(&lines->spans, address);
	if (!span)
		return false;
	const struct mark *mark = &lines->marks.items[span->value];
	struct machine m = { lines->program, span->start, mark->place };
	m.c.pos = mark->pos;
	do {
		*out = m.place;
	} while (next_row(lines, &m) && !m.ended && m.address <= address);
	return true;
}

void dwarf_lines_path(const struct dwarf_lines *lines, uint64_t file,
		      char out[static DWARF_PATH_MAX])
{
	out[0] = 0;
	if (file >= lines->files.count || !lines->files.items[file].name[0])
		return;
	const struct path *path = &lines->files.items[file];
	const char *folder =
		path->folder < lines->folders.count ? lines->folders.items[path->folder].name : "";
	// Folder 0 is the unit's own.
	const char *parts[] = { path->folder || !folder[0] ? lines->folder : "", folder,
				path->name };
	size_t length = 0;
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		if (parts[i][0] == '/')
			length = 0;
		if (parts[i][0] && length && out[length - 1] != '/' && length < DWARF_PATH_MAX - 1)
			out[length++] = '/';
		text_copy(out + length, DWARF_PATH_MAX - length, parts[i]);
		length += strlen(out + length);
	}
}
