#include "symbols/go_table.h"

#define NT_GO_BUILD_ID 4
#define MAX_CANDIDATES 8
#define MAX_SCAN (512 * MIB) // For each thing that is searched for.
#define SCAN_STEP (4 * MIB)

// Words of runtime.moduledata, from Go 1.16 on.
enum {
	MODULE_NAMES = 1,
	MODULE_MIN_PC = 20,
	MODULE_MAX_PC = 21,
	MODULE_TEXT = 22,
	MODULE_FUNCTION_DATA_1_18 = 38,
	MODULE_FUNCTION_DATA_1_20 = 40,
	MODULE_WORDS = 48,
};

bool go_is_program(const struct image *image)
{
	return image_section(image, ".gopclntab") || image_section(image, ".go.buildinfo") ||
	       image_note(image, "Go", NT_GO_BUILD_ID).size;
}

static size_t word_size(const struct image *image)
{
	return image->is_64_bit ? 8 : 4;
}

static enum go_format format_of(const struct image *image, uint32_t magic)
{
	switch (magic) {
	case 0xfffffffb: // The section came with a change that the number does not show.
		return image_section(image, ".go.buildinfo") ? GO_1_13 : GO_1_2;
	case 0xfffffffa:
		return GO_1_16;
	case 0xfffffff0:
		return GO_1_18;
	case 0xfffffff1:
		return GO_1_20;
	default:
		return GO_NONE;
	}
}

static bool read_header(const struct image *image, struct cursor c, struct go_table *table)
{
	*table = (struct go_table){ image, format_of(image, cursor_u32(&c)) };
	uint16_t padding = cursor_u16(&c);
	table->quantum = cursor_u8(&c);
	if (!table->format || padding || !table->quantum || table->quantum > 4 ||
	    cursor_u8(&c) != word_size(image))
		return false;
	table->count = image_word(image, &c);
	table->field_size = table->format >= GO_1_18 ? 4 : word_size(image);
	if (!table->count || table->count > UINT32_MAX)
		return false;
	uint64_t index_size = (table->count * 2 + 1) * table->field_size;
	if (table->format < GO_1_16) {
		table->functions = table->names = table->files = table->values = cursor_from(c, 0);
		table->index = cursor_part(c, c.pos, index_size);
		cursor_take(&c, index_size, 1);
		uint32_t files_at = cursor_u32(&c);
		table->unit_files = cursor_from(c, files_at);
		return !c.overrun;
	}
	image_word(image, &c); // How many files there are.
	if (table->format >= GO_1_18)
		table->text = image_word(image, &c); // Left as 0 by Go 1.26, and by some linkers.
	struct cursor *parts[] = { &table->names, &table->unit_files, &table->files, &table->values,
				   &table->functions };
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		uint64_t offset = image_word(image, &c);
		*parts[i] = cursor_from(c, offset);
	}
	table->index = cursor_part(table->functions, 0, index_size);
	return !c.overrun && table->index.size && table->names.size;
}

// Gives the next relocation that only adds the load address.
static bool next_relative(struct cursor *c, Elf64_Rela *out)
{
	for (cursor_copy(c, out, sizeof(*out)); !c->overrun; cursor_copy(c, out, sizeof(*out)))
		if (out->r_info == R_X86_64_RELATIVE || out->r_info == R_AARCH64_RELATIVE)
			return true;
	return false;
}

// In a position-independent file, some linkers leave a pointer's value only in its relocation.
static struct cursor relocations_of(const struct image *image)
{
	uint64_t size = image->is_64_bit ? image_dynamic(image, DT_RELASZ) : 0;
	return cursor_part(image_at(image, image_dynamic(image, DT_RELA)), 0, size);
}

// Completes the table from the module's data, if that is what lies at `module`.
static bool read_module(struct go_table *table, struct cursor whole, uint64_t table_address,
			uint64_t module)
{
	const struct image *image = table->image;
	uint64_t words[MODULE_WORDS];
	struct cursor c = image_at(image, module), relocations = relocations_of(image);
	for (size_t i = 0; i < MODULE_WORDS; i++)
		words[i] = image_word(image, &c);
	for (Elf64_Rela relocation; next_relative(&relocations, &relocation);)
		if (relocation.r_offset - module < sizeof(words))
			words[(relocation.r_offset - module) / 8] = relocation.r_addend;
	image_release(image, relocations);
	if (c.overrun || words[MODULE_NAMES] != table_address + (table->names.data - whole.data))
		return false;

	table->text = words[MODULE_TEXT];
	// They differ where a linker has moved parts of the code apart, and then names would be
	// wrong.
	if (words[MODULE_MIN_PC] != go_table_start(table, 0) ||
	    words[MODULE_MAX_PC] != go_table_start(table, table->count)) {
		table->format = GO_NONE;
		return true;
	}
	table->function_data = words[table->format == GO_1_18 ? MODULE_FUNCTION_DATA_1_18
							      : MODULE_FUNCTION_DATA_1_20];
	// Since Go 1.26 it lies in the table's section, which shows it even if fields are added.
	bool has_section = image_section_bytes(image, ".gopclntab").data == whole.data;
	for (size_t i = MODULE_FUNCTION_DATA_1_20; has_section && i < MODULE_WORDS; i++)
		if (words[i] - table_address < whole.size) {
			table->function_data = words[i];
			break;
		}
	return true;
}

// A search of the file's data for aligned copies of some bytes.
struct scan {
	const struct image *image;
	uint32_t flags; // That a segment must have.
	size_t segment, offset, total;
};

static bool scan_next(struct scan *scan, const void *bytes, size_t size, size_t within,
		      uint64_t *address)
{
	const struct image *image = scan->image;
	// From the last segment, since both things lie after the code and most of the data.
	for (; scan->segment < image->segments.count; scan->segment++, scan->offset = 0) {
		const GElf_Phdr *segment =
			&image->segments.items[image->segments.count - 1 - scan->segment];
		if (segment->p_type != PT_LOAD || (segment->p_flags & scan->flags) != scan->flags)
			continue;
		struct cursor data = cursor_part(image->file, segment->p_offset, segment->p_filesz);
		while (scan->offset < data.size && scan->total < MAX_SCAN) {
			struct cursor part = cursor_from(data, scan->offset);
			part.size = MIN(part.size, SCAN_STEP + size - 1);
			const uint8_t *found = memmem(part.data, part.size, bytes, size);
			size_t step = found ? (size_t)(found - part.data) + 1 : SCAN_STEP;
			image_release(image, cursor_over(part.data, MIN(step, part.size)));
			scan->offset += step;
			scan->total += MAX(step, 64);
			*address = segment->p_vaddr + scan->offset - 1 - within;
			if (found && *address % word_size(image) == 0)
				return true;
		}
	}
	return false;
}

// The module's data begins with a pointer to the table.
static bool find_module(struct go_table *table, struct cursor whole, uint64_t address)
{
	const struct image *image = table->image;
	const struct image_section *section = image_section(image, ".go.module");
	if (section && read_module(table, whole, address, section->header.sh_addr))
		return true;
	int tries = 0;
	struct cursor relocations = relocations_of(image);
	for (Elf64_Rela found; tries < MAX_CANDIDATES && next_relative(&relocations, &found);) {
		if ((uint64_t)found.r_addend != address)
			continue;
		if (read_module(table, whole, address, found.r_offset))
			return true;
		tries++;
	}
	struct scan scan = { image, PF_W };
	for (uint64_t found;
	     tries < MAX_CANDIDATES && scan_next(&scan, &address, word_size(image), 0, &found);
	     tries++)
		if (read_module(table, whole, address, found))
			return true;
	return false;
}

static bool is_sound(const struct go_table *table)
{
	uint64_t start = go_table_start(table, 0), end = go_table_start(table, table->count);
	return table->format && start && start < end && image_is_code(table->image, start) &&
	       image_is_code(table->image, end - 1);
}

static bool from_section(const struct image *image, const char *name, struct go_table *table)
{
	const struct image_section *section = image_section(image, name);
	if (!section || !read_header(image, section->bytes, table))
		return false;
	uint64_t text = table->text;
	if (table->format >= GO_1_18 &&
	    !find_module(table, section->bytes, section->header.sh_addr) && !text)
		return false;
	return is_sound(table);
}

// An outside linker may have merged the table into another section.
static bool from_search(const struct image *image, struct go_table *table)
{
	static const uint8_t after_first_byte[] = { 0xff, 0xff, 0xff, 0, 0 };
	struct scan scan = { image, PF_R };
	int tries = 0;
	for (uint64_t address;
	     tries < MAX_CANDIDATES &&
	     scan_next(&scan, after_first_byte, sizeof(after_first_byte), 1, &address);) {
		struct cursor whole = image_at(image, address);
		if (!read_header(image, whole, table))
			continue;
		tries++;
		// A program may carry another as data, so something must show that this is its own.
		if (table->format >= GO_1_18 ? find_module(table, whole, address) && is_sound(table)
					     : is_sound(table))
			return true;
	}
	return false;
}

bool go_table_find(const struct image *image, struct go_table *out)
{
	if (from_section(image, ".gopclntab", out) ||
	    from_section(image, ".data.rel.ro.gopclntab", out) || from_search(image, out))
		return true;
	*out = (struct go_table){ 0 };
	return false;
}
