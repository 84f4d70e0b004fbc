#include "symbols/dwarf_file.h"

#include <stdio.h>

#include "symbols/unpack.h"

static const char *const section_names[DWARF_SECTIONS] = {
	[DWARF_INFO] = "info",	       [DWARF_ABBREV] = "abbrev",
	[DWARF_STR] = "str",	       [DWARF_STR_OFFSETS] = "str_offsets",
	[DWARF_LINE_STR] = "line_str", [DWARF_ADDR] = "addr",
	[DWARF_RANGES] = "ranges",     [DWARF_RNGLISTS] = "rnglists",
	[DWARF_LINE] = "line",	       [DWARF_ARANGES] = "aranges",
};

#define NAME_BYTES 32
#define FIRST_SECTION 2 // After the null one and the one of names.

// An ELF file whose sections are all empty, until they are pointed at the real bytes.
struct facade {
	Elf64_Ehdr header;
	Elf64_Shdr sections[FIRST_SECTION + DWARF_SECTIONS];
	char names[FIRST_SECTION + DWARF_SECTIONS][NAME_BYTES];
};

static const struct image_section *find_section(const struct image *image, enum dwarf_section which)
{
	char name[NAME_BYTES];
	snprintf(name, sizeof(name), ".debug_%s", section_names[which]);
	const struct image_section *section = image_section(image, name);
	snprintf(name, sizeof(name), ".zdebug_%s", section_names[which]);
	return section ? section : image_section(image, name);
}

static bool load_sections(struct dwarf_file *file, size_t *allowance)
{
	const struct image_section *found[DWARF_SECTIONS];
	size_t left = *allowance;
	for (int i = 0; i < DWARF_SECTIONS; i++) {
		found[i] = find_section(file->image, i);
		uint64_t cost = found[i] ? unpack_cost(file->image, found[i]) : 0;
		if (cost > left)
			return false;
		left -= cost;
	}
	*allowance = left;
	for (int i = 0; i < DWARF_SECTIONS; i++) {
		if (!found[i])
			continue;
		struct cursor *c = &file->sections[i];
		*c = unpack_section(file->image, found[i], &file->unpacked[i]);
		if (c->overrun)
			return false;
		// libdw trusts that the last text ends.
		while ((i == DWARF_STR || i == DWARF_LINE_STR) && c->size && c->data[c->size - 1])
			c->size--;
	}
	return true;
}

static bool open_facade(struct dwarf_file *file)
{
	struct facade *facade = file->facade_bytes = mem_zeroed(1, sizeof(*facade));
	memcpy(facade->header.e_ident, file->image->header.e_ident, EI_NIDENT);
	facade->header.e_ident[EI_CLASS] = ELFCLASS64; // Each unit has its own address size.
	facade->header.e_type = ET_EXEC;
	facade->header.e_version = EV_CURRENT;
	facade->header.e_shoff = offsetof(struct facade, sections);
	facade->header.e_shentsize = sizeof(Elf64_Shdr);
	facade->header.e_shnum = ARRAY_SIZE(facade->sections);
	facade->header.e_shstrndx = 1;
	facade->sections[1] = (Elf64_Shdr){ .sh_type = SHT_STRTAB,
					    .sh_offset = offsetof(struct facade, names),
					    .sh_size = sizeof(facade->names) };
	for (int i = 0; i < DWARF_SECTIONS; i++) {
		int at = FIRST_SECTION + i;
		snprintf(facade->names[at], NAME_BYTES, ".debug_%s", section_names[i]);
		facade->sections[at] =
			(Elf64_Shdr){ .sh_name = at * NAME_BYTES, .sh_type = SHT_PROGBITS };
	}
	file->facade = elf_memory((char *)facade, sizeof(*facade));
	for (int i = 0; i < DWARF_SECTIONS; i++) {
		Elf_Data *data = elf_getdata(elf_getscn(file->facade, FIRST_SECTION + i), NULL);
		if (!data)
			return false;
		data->d_buf = (void *)file->sections[i].data;
		data->d_size = file->sections[i].size;
	}
	// A dwz file may hold nothing but texts, which libdw takes for no DWARF at all.
	if (!file->sections[DWARF_INFO].size) {
		Elf_Data *data = elf_getdata(elf_getscn(file->facade, FIRST_SECTION), NULL);
		data->d_buf = facade->names[0];
		data->d_size = 1;
	}
	file->dwarf = dwarf_begin_elf(file->facade, DWARF_C_READ, NULL);
	return file->dwarf != NULL;
}

static void bound_code(struct dwarf_file *file)
{
	file->code_start = UINT64_MAX;
	vec_each(section, &file->image->sections) {
		const GElf_Shdr *header = &section->header;
		if (header->sh_flags & SHF_EXECINSTR && header->sh_addr) {
			file->code_start = MIN(file->code_start, header->sh_addr);
			file->code_end = MAX(file->code_end, header->sh_addr + header->sh_size);
		}
	}
}

bool dwarf_file_open(struct dwarf_file *file, const struct image *image, size_t *allowance)
{
	*file = (struct dwarf_file){ .image = image };
	bound_code(file);
	if (image->elf && load_sections(file, allowance) && open_facade(file))
		return true;
	dwarf_file_close(file);
	return false;
}

void dwarf_file_restart(struct dwarf_file *file)
{
	if (!file->dwarf)
		return;
	dwarf_end(file->dwarf);
	file->dwarf = dwarf_begin_elf(file->facade, DWARF_C_READ, NULL);
}

void dwarf_file_close(struct dwarf_file *file)
{
	dwarf_end(file->dwarf);
	elf_end(file->facade);
	free(file->facade_bytes);
	for (int i = 0; i < DWARF_SECTIONS; i++)
		free(file->unpacked[i]);
	*file = (struct dwarf_file){ 0 };
}

struct cursor dwarf_take_unit(struct cursor *c, unsigned *offset_size)
{
	uint64_t length = cursor_u32(c);
	*offset_size = length == UINT32_MAX ? 8 : 4;
	if (*offset_size == 8)
		length = cursor_u64(c);
	struct cursor contents = cursor_part(*c, c->pos, length);
	cursor_take(c, length, 1);
	return contents;
}
