#include "symbols/plt.h"

#include "base/text.h"

#define ARM64_BTI_C 0xd503245fU
#define ARM64_BR_X17 0xd61f0220U
#define ARM64_STUB_WORDS 6

void plt_deinit(struct plt *plt)
{
	map_deinit(&plt->slots);
}

bool plt_has_stubs(const struct image_section *section)
{
	return text_starts_with(section->name, ".plt") || strcmp(section->name, ".iplt") == 0;
}

static bool skip(struct cursor *c, const char *code)
{
	size_t size = strlen(code);
	if (cursor_left(c) < size || memcmp(c->data + c->pos, code, size) != 0)
		return false;
	c->pos += size;
	return true;
}

// The slot of the stub that starts at the offset, or 0.
static uint64_t x86_slot(const struct image_section *section, uint64_t offset)
{
	struct cursor c = cursor_from(section->bytes, offset);
	skip(&c, "\xf3\x0f\x1e\xfa"); // endbr64
	if (skip(&c, "\x41\xbb")) // mov $index, %r11d
		cursor_u32(&c);
	skip(&c, "\xf2"); // bnd
	if (!skip(&c, "\xff\x25")) // jmp *slot(%rip)
		return 0;
	int32_t distance = (int32_t)cursor_u32(&c);
	return c.overrun ? 0 : section->header.sh_addr + offset + c.pos + distance;
}

// The slot of the stub that holds the offset, or 0.
static uint64_t arm64_slot(const struct image_section *section, uint64_t offset)
{
	struct cursor c = cursor_from(section->bytes, offset);
	if (cursor_u32(&c) == ARM64_BTI_C)
		offset += 4;
	for (int back = 0; back < ARM64_STUB_WORDS; back++, offset -= 4) {
		c = cursor_from(section->bytes, offset);
		uint32_t first = cursor_u32(&c), second = cursor_u32(&c);
		if (back && first == ARM64_BR_X17)
			break;
		// adrp x16, page; ldr x17, [x16, #within]
		if ((first & 0x9f00001f) != 0x90000010 || (second & 0xffc003ff) != 0xf9400211)
			continue;
		int64_t pages = (first >> 5 & 0x7ffff) << 2 | (first >> 29 & 3);
		pages -= (pages & 0x100000) * 2;
		return ((section->header.sh_addr + offset) & ~0xfffULL) + pages * 4096 +
		       (second >> 10 & 0xfff) * 8;
	}
	return 0;
}

static bool is_indirect(uint64_t type)
{
	return type == R_X86_64_IRELATIVE || type == R_AARCH64_IRELATIVE;
}

static void index_slots(struct plt *plt, const struct image *image)
{
	plt->indexed = true;
	size_t budget = image->file.size / sizeof(Elf64_Rela); // Sections may overlap.
	vec_each(section, &image->sections) {
		if (section->header.sh_type != SHT_RELA || !(section->header.sh_flags & SHF_ALLOC))
			continue;
		struct cursor c = section->bytes;
		for (const uint8_t *entry; budget && plt->slots.count < PLT_MAX_SLOTS &&
					   (entry = cursor_take(&c, 1, sizeof(Elf64_Rela)));
		     budget--) {
			uint64_t type = ELF64_R_TYPE(load_u64(entry, 1));
			if (type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT ||
			    type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT ||
			    is_indirect(type))
				map_put_pointer(&plt->slots, load_u64(entry, 0), entry);
		}
		image_release(image, section->bytes);
	}
}

const char *plt_find(struct plt *plt, const struct image *image, const struct symtab *symbols,
		     const struct image_section *section, uint64_t address)
{
	if (!image->is_64_bit)
		return NULL;
	uint64_t offset = address - section->header.sh_addr, slot = 0;
	if (image->header.e_machine == EM_AARCH64) {
		slot = arm64_slot(section, offset & ~3ULL);
	} else if (image->header.e_machine == EM_X86_64) {
		slot = x86_slot(section, offset & ~7ULL); // A stub takes 8 bytes or 16.
		if (!slot)
			slot = x86_slot(section, offset & ~15ULL);
	}
	if (!slot)
		return NULL;
	if (!plt->indexed)
		index_slots(plt, image);
	const uint8_t *entry = map_get_pointer(&plt->slots, slot);
	if (!entry)
		return NULL;
	Elf64_Rela relocation;
	memcpy(&relocation, entry, sizeof(relocation));
	if (is_indirect(ELF64_R_TYPE(relocation.r_info)))
		return symtab_find_ifunc(symbols, relocation.r_addend);
	struct symtab_source dynamic = symtab_dynamic(image);
	const char *name = symtab_source_name(&dynamic, ELF64_R_SYM(relocation.r_info));
	return name[0] ? name : NULL;
}
