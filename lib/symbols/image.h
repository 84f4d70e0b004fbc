// One mapped ELF file, with checked access to its parts. A part that is absent or that lies outside
// the file is an empty cursor.
#pragma once

#include <gelf.h>

#include "base/cursor.h"
#include "base/vec.h"

#define IMAGE_MAX_SEGMENTS 256
#define IMAGE_MAX_DESCRIPTOR 255 // The highest that image_keep_descriptor() takes.

struct image_section {
	const char *name; // Never NULL.
	GElf_Shdr header;
	struct cursor bytes; // As in the file, so perhaps compressed.
};

// All zeros is a closed image, which has no parts.
struct image {
	Elf *elf;
	struct cursor file;
	void *owned; // The heap block that holds the file, if it is not mapped.
	GElf_Ehdr header;
	bool is_64_bit, has_fd;
	int fd;
	VEC(struct image_section) sections;
	VEC(GElf_Phdr) segments;
};

// Borrows fd for this call only.
bool image_open(struct image *image, int fd, struct error *err);
// Takes over a heap block, even when it fails.
bool image_adopt(struct image *image, void *data, size_t size, struct error *err);
// For image_peek(), keeps a duplicate of the descriptor that the image was opened by, if it can.
void image_keep_descriptor(struct image *image, int fd);
void image_close(struct image *image);

const struct image_section *image_section(const struct image *image, const char *name); // Or NULL.
struct cursor image_section_bytes(const struct image *image, const char *name);
// The executable section that holds a link-time address, or NULL.
const struct image_section *image_code_section(const struct image *image, uint64_t address);
// From a link-time address to the end of its segment.
struct cursor image_at(const struct image *image, uint64_t address);
// Whether an executable segment covers the address.
bool image_is_code(const struct image *image, uint64_t address);
// The value of a tag in PT_DYNAMIC, or 0.
uint64_t image_dynamic(const struct image *image, uint64_t tag);
// The contents of the first note with this owner and type.
struct cursor image_note(const struct image *image, const char *owner, uint32_t type);

// How far a file's code lies from where its debug file has it: not 0 if it was prelinked later.
uint64_t image_shift(const struct image *file, const struct image *debug);

// The bytes of a small part of the file: in `room`, which must hold them, if the image has a
// descriptor. Touching the mapping would add 64 KiB or more to the resident set, and where pages
// are soon dropped again that also takes longer than a read.
struct cursor image_peek(const struct image *image, struct cursor part, void *room);

// Takes pages that were read once out of the resident set. They stay readable.
void image_release(const struct image *image, struct cursor part);

static inline uint64_t image_word(const struct image *image, struct cursor *c)
{
	return image->is_64_bit ? cursor_u64(c) : cursor_u32(c);
}

// Empty and overrun unless it lies wholly within c.
static inline struct cursor cursor_part(struct cursor c, uint64_t offset, uint64_t size)
{
	if (!c.data || offset > c.size || size > c.size - offset)
		return (struct cursor){ .overrun = true };
	return cursor_over(c.data + offset, size);
}

static inline struct cursor cursor_from(struct cursor c, uint64_t offset)
{
	return cursor_part(c, offset, c.size - offset);
}

// The text at an offset, or "" unless it ends within c.
static inline const char *cursor_text_at(struct cursor c, uint64_t offset)
{
	if (!c.data || offset >= c.size || !memchr(c.data + offset, 0, c.size - offset))
		return "";
	return (const char *)c.data + offset;
}

static inline uint64_t cursor_uleb(struct cursor *c)
{
	uint64_t value = 0;
	for (unsigned shift = 0; c->pos < c->size && shift < 128; shift += 7) {
		uint8_t byte = c->data[c->pos++];
		if (shift < 64)
			value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	c->overrun = true;
	return 0;
}
