#include "symbols/image.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define NATIVE_ORDER (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? ELFDATA2LSB : ELFDATA2MSB)
#define MAX_NOTES 256
#define MAX_DYNAMIC_TAGS 4096
#define RELEASE_UNIT (64 * KIB) // A multiple of every page size.

// Done before libelf sees the file, because it allocates for each section that a header claims.
static bool check_header(const void *start, size_t size, struct error *err)
{
	union {
		Elf32_Ehdr narrow;
		Elf64_Ehdr wide;
	} header;
	if (size < sizeof(header) || memcmp(start, ELFMAG, SELFMAG) != 0)
		return error_set(err, ENOEXEC, "not an ELF file");
	memcpy(&header, start, sizeof(header));
	if (header.wide.e_ident[EI_DATA] != NATIVE_ORDER)
		return error_set(err, ENOEXEC, "an ELF file of another byte order");
	if (header.wide.e_ident[EI_CLASS] == ELFCLASS64
		    ? header.wide.e_shoff && !header.wide.e_shnum
		    : header.narrow.e_shoff && !header.narrow.e_shnum)
		return error_set(err, ENOEXEC, "an ELF file with too many sections");
	return true;
}

static void read_sections(struct image *image)
{
	size_t count = 0, names = 0;
	if (elf_getshdrnum(image->elf, &count) != 0 || elf_getshdrstrndx(image->elf, &names) != 0)
		return;
	vec_reserve(&image->sections, count);
	for (size_t i = 0; i < count; i++) {
		struct image_section section = { .name = "" };
		if (!gelf_getshdr(elf_getscn(image->elf, i), &section.header))
			break;
		if (section.header.sh_type != SHT_NOBITS)
			section.bytes = cursor_part(image->file, section.header.sh_offset,
						    section.header.sh_size);
		vec_push(&image->sections, section);
	}
	if (names >= image->sections.count)
		return;
	struct cursor texts = image->sections.items[names].bytes;
	texts.size = MIN(texts.size, 4 * MIB);
	vec_each(section, &image->sections)
		section->name = cursor_text_at(texts, section->header.sh_name);
}

static bool read_headers(struct image *image, struct error *err)
{
	size_t size = 0;
	const char *data = image->elf ? elf_rawfile(image->elf, &size) : NULL;
	if (!data || !gelf_getehdr(image->elf, &image->header)) {
		error_format(err, ENOEXEC, "a damaged ELF file: %s", elf_errmsg(-1));
		image_close(image);
		return false;
	}
	image->file = cursor_over(data, size);
	image->is_64_bit = image->header.e_ident[EI_CLASS] == ELFCLASS64;
	GElf_Phdr segment;
	for (int i = 0; i < MIN(image->header.e_phnum, IMAGE_MAX_SEGMENTS) &&
			gelf_getphdr(image->elf, i, &segment);
	     i++)
		vec_push(&image->segments, segment);
	read_sections(image);
	return true;
}

bool image_open(struct image *image, int fd, struct error *err)
{
	*image = (struct image){ 0 };
	struct stat status;
	if (fstat(fd, &status) != 0)
		return error_set(err, errno, "stat: %m");
	if (!S_ISREG(status.st_mode))
		return error_set(err, ENOEXEC, "not a regular file");
	if (!status.st_size)
		return error_set(err, ENOEXEC, "an empty file");
	// Where it cannot map a file, libelf would read all of it into the heap.
	void *trial = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (trial == MAP_FAILED)
		return error_set(err, errno, "map: %m");
	munmap(trial, status.st_size);

	uint8_t start[sizeof(Elf64_Ehdr)];
	ssize_t got = pread(fd, start, sizeof(start), 0);
	if (got < 0)
		return error_set(err, errno, "read: %m");
	if (!check_header(start, got, err))
		return false;
	elf_version(EV_CURRENT);
	image->elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	if (image->elf)
		elf_cntl(image->elf, ELF_C_FDDONE);
	return read_headers(image, err);
}

bool image_adopt(struct image *image, void *data, size_t size, struct error *err)
{
	*image = (struct image){ .owned = data };
	if (!check_header(data, size, err)) {
		image_close(image);
		return false;
	}
	elf_version(EV_CURRENT);
	image->elf = elf_memory(data, size);
	return read_headers(image, err);
}

void image_keep_descriptor(struct image *image, int fd)
{
	SCOPED(fd_release) int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	image->has_fd = copy >= 0 && copy <= IMAGE_MAX_DESCRIPTOR;
	if (image->has_fd)
		image->fd = fd_take(&copy);
}

void image_close(struct image *image)
{
	if (image->has_fd)
		close(image->fd);
	elf_end(image->elf);
	free(image->owned);
	vec_free(&image->sections);
	vec_free(&image->segments);
	*image = (struct image){ 0 };
}

const struct image_section *image_section(const struct image *image, const char *name)
{
	vec_each(section, &image->sections)
		if (strcmp(section->name, name) == 0)
			return section;
	return NULL;
}

struct cursor image_section_bytes(const struct image *image, const char *name)
{
	const struct image_section *section = image_section(image, name);
	return section ? section->bytes : (struct cursor){ 0 };
}

const struct image_section *image_code_section(const struct image *image, uint64_t address)
{
	vec_each(section, &image->sections)
		if (section->header.sh_flags & SHF_EXECINSTR &&
		    address - section->header.sh_addr < section->header.sh_size)
			return section;
	return NULL;
}

// As much of it as a file that was cut short still has.
static struct cursor segment_bytes(const struct image *image, const GElf_Phdr *segment)
{
	struct cursor bytes = cursor_from(image->file, segment->p_offset);
	bytes.size = MIN(bytes.size, segment->p_filesz);
	return bytes;
}

struct cursor image_at(const struct image *image, uint64_t address)
{
	vec_each(segment, &image->segments)
		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
			return cursor_from(segment_bytes(image, segment),
					   address - segment->p_vaddr);
	return (struct cursor){ .overrun = true };
}

bool image_is_code(const struct image *image, uint64_t address)
{
	vec_each(segment, &image->segments)
		if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
		    address - segment->p_vaddr < segment->p_memsz)
			return true;
	return false;
}

uint64_t image_dynamic(const struct image *image, uint64_t tag)
{
	vec_each(segment, &image->segments) {
		if (segment->p_type != PT_DYNAMIC)
			continue;
		struct cursor c = segment_bytes(image, segment);
		for (int i = 0; i < MAX_DYNAMIC_TAGS; i++) {
			uint64_t found = image_word(image, &c), value = image_word(image, &c);
			if (c.overrun || found == DT_NULL)
				break;
			if (found == tag)
				return value;
		}
		break;
	}
	return 0;
}

static struct cursor find_note(struct cursor c, uint64_t alignment, const char *owner,
			       uint32_t type)
{
	size_t mask = alignment == 8 ? 7 : 3, length = strlen(owner) + 1;
	for (int i = 0; i < MAX_NOTES && cursor_left(&c); i++) {
		uint32_t name_size = cursor_u32(&c), size = cursor_u32(&c), found = cursor_u32(&c);
		const uint8_t *name = cursor_take(&c, name_size, 1);
		cursor_take(&c, -c.pos & mask, 1);
		const uint8_t *contents = cursor_take(&c, size, 1);
		if (!name || c.overrun)
			break;
		if (found == type && name_size >= length && memcmp(name, owner, length) == 0)
			return cursor_over(contents, size);
		cursor_take(&c, -c.pos & mask, 1);
	}
	return (struct cursor){ 0 };
}

struct cursor image_note(const struct image *image, const char *owner, uint32_t type)
{
	struct cursor note = { 0 };
	// Sections come first: the segments of a debug file need not match what it holds.
	vec_each(section, &image->sections)
		if (!note.size && section->header.sh_type == SHT_NOTE)
			note = find_note(section->bytes, section->header.sh_addralign, owner, type);
	vec_each(segment, &image->segments)
		if (!note.size && segment->p_type == PT_NOTE)
			note = find_note(segment_bytes(image, segment), segment->p_align, owner,
					 type);
	return note;
}

uint64_t image_shift(const struct image *file, const struct image *debug)
{
	const struct image_section *now = image_section(file, ".text");
	const struct image_section *then = image_section(debug, ".text");
	return now && then ? now->header.sh_addr - then->header.sh_addr : 0;
}

struct cursor image_peek(const struct image *image, struct cursor part, void *room)
{
	size_t offset = (uintptr_t)part.data - (uintptr_t)image->file.data;
	bool copied = image->has_fd && offset < image->file.size &&
		      pread(image->fd, room, part.size, (off_t)offset) == (ssize_t)part.size;
	return copied ? cursor_over(room, part.size) : part;
}

void image_release(const struct image *image, struct cursor part)
{
	uintptr_t start = (uintptr_t)part.data, end = (start + part.size) & -RELEASE_UNIT;
	if (image->owned || start - (uintptr_t)image->file.data >= image->file.size)
		return;
	start = (start + RELEASE_UNIT - 1) & -RELEASE_UNIT;
	if (start < end)
		madvise((void *)start, end - start, MADV_DONTNEED);
}
