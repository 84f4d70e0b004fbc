#include "symbols/cfi_table.h"

#include <dwarf.h>
#include <gelf.h>

#include "base/buf.h"
#include "base/cursor.h"
#include "base/vec.h"
#include "symbols/cfi_reduce.h"

struct cfi_table {
	Elf *elf;
	unsigned machine;
	Dwarf_CFI *rows;
	// For .debug_frame: a file of that section alone, which `elf` then reads.
	struct buf image;
	Dwarf *dwarf;
	// libdw does not tell where an entry starts. That comes from the linker's sorted pairs of
	// offsets from header_address, or else from a list made on first use.
	const uint8_t *pairs;
	size_t pair_count;
	uint64_t header_address;
	VEC(uint64_t) starts;
	bool listed;
};

static Elf_Data *find_section(Elf *elf, const char *wanted, GElf_Shdr *header)
{
	size_t names;
	if (elf_getshdrstrndx(elf, &names))
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		const char *name = gelf_getshdr(section, header)
					   ? elf_strptr(elf, names, header->sh_name)
					   : NULL;
		if (name && !strcmp(name, wanted) && header->sh_type != SHT_NOBITS) {
			Elf_Data *data = elf_getdata(section, NULL);
			return data && data->d_buf ? data : NULL;
		}
	}
	return NULL;
}

static void find_pairs(struct cfi_table *table)
{
	static const uint8_t usual[] = { 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
					 DW_EH_PE_datarel | DW_EH_PE_sdata4 };
	size_t size = 0;
	const char *file = elf_rawfile(table->elf, &size);
	GElf_Phdr segment;
	for (int i = 0; file && gelf_getphdr(table->elf, i, &segment); i++) {
		if (segment.p_type != PT_GNU_EH_FRAME)
			continue;
		struct cursor c = cursor_over(file, size);
		cursor_take(&c, segment.p_offset, 1);
		const uint8_t *encodings = cursor_take(&c, 2, sizeof(usual));
		size_t count = cursor_u32(&c);
		const uint8_t *pairs = cursor_take(&c, count, 8);
		if (c.overrun || memcmp(encodings, usual, sizeof(usual)) != 0)
			return;
		table->pairs = pairs;
		table->pair_count = count;
		table->header_address = segment.p_vaddr;
	}
}

struct cfi_table *cfi_table_create_eh(Elf *elf)
{
	GElf_Ehdr header;
	Dwarf_CFI *rows = gelf_getehdr(elf, &header) ? dwarf_getcfi_elf(elf) : NULL;
	if (!rows)
		return NULL;
	struct cfi_table *table = mem_zeroed(1, sizeof(*table));
	*table = (struct cfi_table){ .elf = elf, .machine = header.e_machine, .rows = rows };
	find_pairs(table);
	return table;
}

// libdw inflates every debug section of a file that it opens, so it is shown only this one.
static void write_image(struct buf *out, Elf64_Ehdr header, uint64_t flags, const Elf_Data *data)
{
	struct {
		Elf64_Ehdr header;
		Elf64_Shdr sections[3];
		char names[16];
	} image = { .header = header, .names = "\0.debug_frame" };
	image.header.e_phoff = image.header.e_phnum = 0;
	image.header.e_shoff = sizeof(image.header);
	image.header.e_shnum = 3;
	image.header.e_shstrndx = 1;
	image.sections[1] = (Elf64_Shdr){ .sh_type = SHT_STRTAB,
					  .sh_offset = sizeof(image) - sizeof(image.names),
					  .sh_size = sizeof(image.names) };
	image.sections[2] = (Elf64_Shdr){ .sh_name = 1,
					  .sh_type = SHT_PROGBITS,
					  .sh_flags = flags & SHF_COMPRESSED,
					  .sh_offset = sizeof(image),
					  .sh_size = data->d_size,
					  .sh_addralign = 8 };
	buf_append(out, &image, sizeof(image));
	buf_append(out, data->d_buf, data->d_size);
}

struct cfi_table *cfi_table_create_debug(Elf *elf)
{
	GElf_Ehdr header;
	GElf_Shdr section;
	Elf_Data *data = find_section(elf, ".debug_frame", &section);
	if (!data || data->d_size > CFI_DEBUG_FRAME_MAX_BYTES || !gelf_getehdr(elf, &header))
		return NULL;
	Elf64_Chdr packed = { 0 };
	if (section.sh_flags & SHF_COMPRESSED)
		memcpy(&packed, data->d_buf, MIN(data->d_size, sizeof(packed)));
	if (packed.ch_size > CFI_DEBUG_FRAME_MAX_BYTES)
		return NULL;
	struct cfi_table *table = mem_zeroed(1, sizeof(*table));
	table->machine = header.e_machine;
	write_image(&table->image, header, section.sh_flags, data);
	table->elf = elf_memory((char *)table->image.data, table->image.size);
	table->dwarf = table->elf ? dwarf_begin_elf(table->elf, DWARF_C_READ, NULL) : NULL;
	table->rows = dwarf_getcfi(table->dwarf);
	if (table->rows)
		return table;
	cfi_table_destroy(table);
	return NULL;
}

void cfi_table_destroy(struct cfi_table *table)
{
	if (!table)
		return;
	if (table->image.data) {
		dwarf_end(table->dwarf);
		elf_end(table->elf);
	} else {
		dwarf_cfi_end(table->rows);
	}
	buf_deinit(&table->image);
	vec_free(&table->starts);
	free(table);
}

static Dwarf_Frame *find_row(struct cfi_table *table, uint64_t address)
{
	Dwarf_Frame *row;
	return table && !dwarf_cfi_addrframe(table->rows, address, &row) ? row : NULL;
}

bool cfi_table_find(struct cfi_table *table, uint64_t address, struct cfi_rule *out)
{
	SCOPED(mem_release) Dwarf_Frame *row = find_row(table, address);
	struct cfi_rule rule = { 0 };
	if (!row || !cfi_reduce(row, table->machine, address, &rule))
		return false;
	*out = rule;
	return true;
}

// How the entries of this CIE store addresses.
static unsigned address_encoding(const Dwarf_CIE *cie)
{
	struct cursor c = cursor_over(cie->augmentation_data, cie->augmentation_data_size);
	for (const char *letter = cie->augmentation; c.data && *letter; letter++) {
		if (*letter == 'R')
			return cursor_u8(&c);
		if (*letter == 'L')
			cursor_u8(&c);
		if (*letter == 'P')
			cursor_take(&c, (cursor_u8(&c) & 7) == DW_EH_PE_udata4 ? 4 : 8, 1);
	}
	return DW_EH_PE_absptr;
}

static int compare_starts(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void list_starts(struct cfi_table *table)
{
	table->listed = true;
	bool is_eh = !table->image.data;
	GElf_Shdr section;
	Elf_Data *data = find_section(table->elf, is_eh ? ".eh_frame" : ".debug_frame", &section);
	const uint8_t *ident = (const uint8_t *)elf_getident(table->elf, NULL);
	Dwarf_CFI_Entry entry, cie;
	Dwarf_Off next, unused;
	for (Dwarf_Off at = 0; data && !dwarf_next_cfi(ident, data, is_eh, at, &next, &entry);
	     at = next) {
		if (dwarf_cfi_cie_p(&entry) ||
		    dwarf_next_cfi(ident, data, is_eh, entry.fde.CIE_pointer, &unused, &cie) ||
		    !dwarf_cfi_cie_p(&cie))
			continue;
		unsigned encoding = address_encoding(&cie.cie);
		struct cursor c = cursor_over(entry.fde.start, entry.fde.end - entry.fde.start);
		uint64_t start =
			(encoding & 7) == DW_EH_PE_udata4 ? cursor_u32(&c) : cursor_u64(&c);
		if ((encoding & 15) == DW_EH_PE_sdata4)
			start = (uint64_t)(int32_t)start;
		if (encoding & DW_EH_PE_pcrel)
			start += section.sh_addr + (entry.fde.start - (const uint8_t *)data->d_buf);
		vec_push(&table->starts, start);
	}
	vec_sort(&table->starts, compare_starts);
}

static uint64_t start_at(const struct cfi_table *table, size_t index)
{
	if (!table->pairs)
		return table->starts.items[index];
	return table->header_address + (uint64_t)(int32_t)load_u64(table->pairs, index);
}

uint64_t cfi_table_function_start(struct cfi_table *table, uint64_t address)
{
	SCOPED(mem_release) Dwarf_Frame *row = find_row(table, address);
	if (!row)
		return 0;
	if (!table->pairs && !table->listed)
		list_starts(table);
	size_t low = 0, high = table->pairs ? table->pair_count : table->starts.count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (start_at(table, middle) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? start_at(table, low - 1) : 0;
}
