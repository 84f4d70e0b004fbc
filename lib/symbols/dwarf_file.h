// Gives libdw just the sections that names need. Left to itself it would decompress them all, and
// would open other files that they mention.
#pragma once

#include <elfutils/libdw.h>

#include "symbols/image.h"

enum dwarf_section {
	DWARF_INFO,
	DWARF_ABBREV,
	DWARF_STR,
	DWARF_STR_OFFSETS,
	DWARF_LINE_STR,
	DWARF_ADDR,
	DWARF_RANGES,
	DWARF_RNGLISTS,
	DWARF_LINE,
	DWARF_ARANGES,
	DWARF_SECTIONS,
};

// All zeros is a closed one. It borrows the image.
struct dwarf_file {
	const struct image *image;
	Dwarf *dwarf;
	struct cursor sections[DWARF_SECTIONS];
	uint64_t code_start, code_end; // Around the image's code.
	void *unpacked[DWARF_SECTIONS];
	Elf *facade;
	void *facade_bytes;
};

// Takes what it decompresses from *allowance, in bytes. False if that is too little, or if there is
// no usable DWARF.
bool dwarf_file_open(struct dwarf_file *file, const struct image *image, size_t *allowance);
// Frees all that libdw has gathered, which ends the life of every entry. It may leave no handle.
void dwarf_file_restart(struct dwarf_file *file);
void dwarf_file_close(struct dwarf_file *file);

// Whether a range is real. The linker leaves those of discarded functions at or near 0, or at -1.
static inline bool dwarf_file_has_code(const struct dwarf_file *file, uint64_t start, uint64_t end)
{
	return start >= file->code_start && start < end && end <= file->code_end &&
	       end - start <= UINT32_MAX;
}

// Takes a unit's length and returns its contents. *offset_size becomes 4 or 8.
struct cursor dwarf_take_unit(struct cursor *c, unsigned *offset_size);

static inline uint64_t dwarf_take_number(struct cursor *c, unsigned size)
{
	return size == 8 ? cursor_u64(c) : cursor_u32(c);
}
