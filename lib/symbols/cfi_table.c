#include "symbols/cfi_table.h"

#include <dwarf.h>
#include <gelf.h>

#include "base/buf.h"
#include "base/cursor.h"
#include "base/map.h"
#include "base/vec.h"
#include "symbols/cfi_reduce.h"

// A file of one section, made in memory for libdw to read.
struct extract {
	struct buf image;
	Elf *elf;
	Dwarf *dwarf; // For .debug_frame.
	Dwarf_CFI *rows;
};

struct entry {
	uint64_t start;
	Dwarf_Off offset;
};

struct cfi_table {
	Elf *elf;
	GElf_Ehdr header;
	Dwarf_CFI *rows; // Of .eh_frame.
	// libdw inflates every debug section of a file that it opens, so it is shown only this one.
	struct extract debug_frame;
	// libdw does not tell where an entry starts. That comes from the linker's sorted pairs of
	// offsets from header_address, or else from a list made on first use.
	const uint8_t *pairs;
	size_t pair_count;
	uint64_t header_address;
	VEC(struct entry) entries;
	bool listed;
	Elf_Data *section;
	uint64_t section_address;
	// Without the pairs, libdw would keep some 130 bytes for every entry ahead of the one that
	// it seeks. So it is shown one entry at a time.
	struct extract current;
	const struct entry *shown;
	// By the start of an entry, the highest address that it is known to cover. libdw would run
	// the entry's program again to tell.
	struct map covered;
	uint64_t last_found; // The address of the latest row, which is therefore covered too.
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
	*table = (struct cfi_table){ .elf = elf, .header = header, .rows = rows };
	find_pairs(table);
	return table;
}

// The section's bytes are to be appended.
static void extract_begin(struct extract *extract, Elf64_Ehdr header, bool is_eh,
			  Elf64_Shdr section)
{
	struct {
		Elf64_Ehdr header;
		Elf64_Shdr sections[3];
		char names[24];
	} image = { .header = header, .names = "\0.eh_frame\0.debug_frame" };
	image.header.e_phoff = image.header.e_phnum = 0;
	image.header.e_shoff = sizeof(image.header);
	image.header.e_shnum = 3;
	image.header.e_shstrndx = 1;
	image.sections[1] = (Elf64_Shdr){ .sh_type = SHT_STRTAB,
					  .sh_offset = sizeof(image) - sizeof(image.names),
					  .sh_size = sizeof(image.names) };
	image.sections[2] = (Elf64_Shdr){ .sh_name = 1 + (is_eh ? 0 : sizeof(".eh_frame")),
					  .sh_type = SHT_PROGBITS,
					  .sh_flags = section.sh_flags & SHF_COMPRESSED,
					  .sh_addr = section.sh_addr,
					  .sh_offset = sizeof(image),
					  .sh_size = section.sh_size,
					  .sh_addralign = 8 };
	buf_append(&extract->image, &image, sizeof(image));
}

static bool extract_open(struct extract *extract, bool is_eh)
{
	extract->elf = elf_memory((char *)extract->image.data, extract->image.size);
	if (extract->elf && !is_eh)
		extract->dwarf = dwarf_begin_elf(extract->elf, DWARF_C_READ, NULL);
	extract->rows = is_eh ? dwarf_getcfi_elf(extract->elf) : dwarf_getcfi(extract->dwarf);
	return extract->rows;
}

static void extract_deinit(struct extract *extract)
{
	if (extract->dwarf)
		dwarf_end(extract->dwarf);
	else
		dwarf_cfi_end(extract->rows);
	elf_end(extract->elf);
	buf_deinit(&extract->image);
	*extract = (struct extract){ 0 };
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
	table->header = header;
	extract_begin(&table->debug_frame, header, false,
		      (Elf64_Shdr){ .sh_flags = section.sh_flags, .sh_size = data->d_size });
	buf_append(&table->debug_frame.image, data->d_buf, data->d_size);
	if (extract_open(&table->debug_frame, false)) {
		table->elf = table->debug_frame.elf;
		return table;
	}
	cfi_table_destroy(table);
	return NULL;
}

void cfi_table_destroy(struct cfi_table *table)
{
	if (!table)
		return;
	dwarf_cfi_end(table->rows);
	extract_deinit(&table->debug_frame);
	extract_deinit(&table->current);
	vec_free(&table->entries);
	map_deinit(&table->covered);
	free(table);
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

static int compare_entries(const void *a, const void *b)
{
	return COMPARE(((const struct entry *)a)->start, ((const struct entry *)b)->start);
}

static bool read_entry(const struct cfi_table *table, Dwarf_Off at, Dwarf_Off *next,
		       Dwarf_CFI_Entry *out)
{
	return !dwarf_next_cfi(table->header.e_ident, table->section, table->rows, at, next, out);
}

static uint64_t take_address(struct cursor *c, unsigned encoding)
{
	uint64_t value = (encoding & 7) == DW_EH_PE_udata4 ? cursor_u32(c) : cursor_u64(c);
	return (encoding & 15) == DW_EH_PE_sdata4 ? (uint64_t)(int32_t)value : value;
}

static void list_entries(struct cfi_table *table)
{
	table->listed = true;
	GElf_Shdr section;
	table->section =
		find_section(table->elf, table->rows ? ".eh_frame" : ".debug_frame", &section);
	if (!table->section)
		return;
	table->section_address = section.sh_addr;
	const uint8_t *bytes = table->section->d_buf;
	Dwarf_CFI_Entry entry, cie;
	for (Dwarf_Off at = 0, next, unused; read_entry(table, at, &next, &entry); at = next) {
		if (dwarf_cfi_cie_p(&entry) ||
		    !read_entry(table, entry.fde.CIE_pointer, &unused, &cie) ||
		    !dwarf_cfi_cie_p(&cie))
			continue;
		unsigned encoding = address_encoding(&cie.cie);
		struct cursor c = cursor_over(entry.fde.start, entry.fde.end - entry.fde.start);
		uint64_t start = take_address(&c, encoding), size = take_address(&c, encoding);
		if (encoding & DW_EH_PE_pcrel)
			start += section.sh_addr + (entry.fde.start - bytes);
		if (size)
			vec_push(&table->entries, (struct entry){ start, at });
	}
	vec_sort(&table->entries, compare_entries);
}

static uint64_t start_at(const struct cfi_table *table, size_t index)
{
	if (!table->pairs)
		return table->entries.items[index].start;
	return table->header_address + (uint64_t)(int32_t)load_u64(table->pairs, index);
}

// How many entries start at or below the address.
static size_t count_up_to(const struct cfi_table *table, uint64_t address)
{
	size_t low = 0, high = table->pairs ? table->pair_count : table->entries.count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (start_at(table, middle) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

// The entry keeps its address, since it may count from there, and its CIE is put just ahead of it.
static Dwarf_CFI *show_entry(struct cfi_table *table, const struct entry *entry)
{
	struct extract *extract = &table->current;
	if (table->shown == entry)
		return extract->rows;
	table->shown = entry;
	extract_deinit(extract);
	Dwarf_CFI_Entry fde, cie;
	Dwarf_Off fde_end, cie_end;
	if (!read_entry(table, entry->offset, &fde_end, &fde) ||
	    !read_entry(table, fde.fde.CIE_pointer, &cie_end, &cie))
		return NULL;
	const uint8_t *bytes = table->section->d_buf;
	size_t cie_size = cie_end - fde.fde.CIE_pointer, fde_size = fde_end - entry->offset;
	bool is_eh = table->rows;
	extract_begin(extract, table->header, is_eh,
		      (Elf64_Shdr){ .sh_addr = table->section_address + entry->offset - cie_size,
				    .sh_size = cie_size + fde_size });
	buf_append(&extract->image, bytes + fde.fde.CIE_pointer, cie_size);

	// The pointer to the CIE follows the length. Both are wider in DWARF's 64-bit form.
	size_t head = (size_t)(fde.fde.start - bytes) - entry->offset, width = head > 8 ? 8 : 4;
	uint64_t pointer = is_eh ? cie_size + head - width : 0;
	buf_append(&extract->image, bytes + entry->offset, head - width);
	buf_append(&extract->image, &pointer, width);
	buf_append(&extract->image, fde.fde.start, fde_size - head);
	extract_open(extract, is_eh);
	return extract->rows;
}

// The row lasts until the next is found.
static Dwarf_Frame *find_row(struct cfi_table *table, uint64_t address)
{
	if (!table)
		return NULL;
	if (!table->pairs && !table->listed)
		list_entries(table);
	Dwarf_CFI *rows = table->rows;
	if (table->section) {
		size_t count = count_up_to(table, address);
		rows = count ? show_entry(table, &table->entries.items[count - 1]) : NULL;
	}
	Dwarf_Frame *row;
	if (!rows || dwarf_cfi_addrframe(rows, address, &row))
		return NULL;
	table->last_found = address;
	return row;
}

bool cfi_table_find(struct cfi_table *table, uint64_t address, struct cfi_rule *out)
{
	SCOPED(mem_release) Dwarf_Frame *row = find_row(table, address);
	struct cfi_rule rule = { 0 };
	if (!row || !cfi_reduce(row, table->header.e_machine, address, &rule))
		return false;
	*out = rule;
	return true;
}

uint64_t cfi_table_function_start(struct cfi_table *table, uint64_t address)
{
	if (table && !table->pairs && !table->listed)
		list_entries(table);
	size_t count = table ? count_up_to(table, address) : 0;
	if (!count)
		return 0;
	uint64_t start = start_at(table, count - 1);
	if (address <= map_get(&table->covered, start))
		return start;
	if (address != table->last_found)
		free(find_row(table, address));
	if (address != table->last_found)
		return 0;
	map_put(&table->covered, start, address);
	return start;
}
