#include "symbols/binary.h"

#include <errno.h>
#include <fnmatch.h>
#include <libdeflate.h>

#include "base/clock.h"
#include "base/text.h"
#include "symbols/dwarf_names.h"
#include "symbols/frames.h"
#include "symbols/go_names.h"
#include "symbols/plt.h"
#include "symbols/unpack.h"

#define CRC_STEP (4 * MIB)
// Each lookup maps in a few scattered runs of pages, which in a big file would add up.
#define BIG_FILE (256 * MIB)
#define LOOKUPS_PER_RELEASE 64
#define SHED_TIME (5 * SECOND)

struct binary {
	struct binary_info info;
	uint32_t debug_link_crc;
	struct image file, debug, alt, mini;
	// Each of these is read when it is first needed.
	bool tried_symbols, tried_go, tried_dwarf;
	struct symtab symbols;
	struct plt plt;
	struct go_table go;
	struct dwarf_names *dwarf;
	uint64_t dwarf_shift;
	int64_t shed_until; // On the monotonic clock.
	size_t unpack_limit;
	unsigned lookups;
};

static struct build_id to_build_id(struct cursor bytes)
{
	struct build_id id = { 0 };
	if (bytes.size && bytes.size <= sizeof(id.bytes)) {
		id.size = bytes.size;
		memcpy(id.bytes, bytes.data, id.size);
	}
	return id;
}

static struct build_id build_id_of(const struct image *image)
{
	return to_build_id(image_note(image, "GNU", NT_GNU_BUILD_ID));
}

static bool same_build_id(struct build_id a, struct build_id b)
{
	return a.size && a.size == b.size && memcmp(a.bytes, b.bytes, a.size) == 0;
}

static bool has_dwarf(const struct image *image)
{
	return image_section_bytes(image, ".debug_info").size ||
	       image_section_bytes(image, ".zdebug_info").size;
}

static const struct image *dwarf_image(const struct binary *binary)
{
	return has_dwarf(&binary->debug) ? &binary->debug : &binary->file;
}

static void read_debug_link(struct binary *binary)
{
	struct cursor link = image_section_bytes(&binary->file, ".gnu_debuglink");
	const char *name = cursor_text_at(link, 0);
	struct cursor crc = cursor_from(link, (strlen(name) + 4) & ~(size_t)3);
	binary->debug_link_crc = cursor_u32(&crc);
	if (!crc.overrun && strlen(name) < sizeof(binary->info.debug_link) && !strchr(name, '/'))
		text_copy(binary->info.debug_link, sizeof(binary->info.debug_link), name);
}

static void describe_dwarf(struct binary *binary)
{
	struct binary_info *info = &binary->info;
	const struct image *image = dwarf_image(binary);
	binary->dwarf_shift = image_shift(&binary->file, image);
	info->has_dwarf = has_dwarf(image);
	info->alt_build_id = (struct build_id){ 0 };
	memset(info->alt_path, 0, sizeof(info->alt_path));
	if (!info->has_dwarf || binary->alt.elf)
		return;
	struct cursor link = image_section_bytes(image, ".gnu_debugaltlink");
	const char *path = cursor_text_at(link, 0);
	info->alt_build_id = to_build_id(cursor_from(link, strlen(path) + 1));
	if (info->alt_build_id.size && strlen(path) < sizeof(info->alt_path))
		text_copy(info->alt_path, sizeof(info->alt_path), path);
}

static void describe(struct binary *binary)
{
	const struct image *file = &binary->file;
	struct binary_info *info = &binary->info;
	info->machine = file->header.e_machine;
	info->is_64_bit = file->is_64_bit;
	info->entry = file->header.e_entry;
	info->build_id = build_id_of(file);
	info->is_go = go_is_program(file);
	vec_each(segment, &file->segments)
		if (segment->p_type == PT_LOAD && info->segment_count < BINARY_MAX_SEGMENTS) {
			struct binary_segment *to = &info->segments[info->segment_count++];
			to->offset = segment->p_offset;
			to->size = segment->p_filesz;
			to->address = segment->p_vaddr;
			to->executable = (segment->p_flags & PF_X) != 0;
		}
	read_debug_link(binary);
	describe_dwarf(binary);
}

struct binary *binary_create(int fd, struct error *err)
{
	struct binary *binary = mem_zeroed(1, sizeof(*binary));
	if (!image_open(&binary->file, fd, err)) {
		free(binary);
		return NULL;
	}
	binary->unpack_limit = BINARY_UNPACK_LIMIT;
	describe(binary);
	return binary;
}

// Drops what was read from the files, for when the set of them changes.
static void forget(struct binary *binary)
{
	symtab_deinit(&binary->symbols);
	image_close(&binary->mini);
	dwarf_names_destroy(binary->dwarf);
	binary->dwarf = NULL;
	binary->tried_symbols = binary->tried_dwarf = false;
}

void binary_destroy(struct binary *binary)
{
	if (!binary)
		return;
	forget(binary);
	plt_deinit(&binary->plt);
	image_close(&binary->alt);
	image_close(&binary->debug);
	image_close(&binary->file);
	free(binary);
}

static uint32_t crc_of(const struct image *image)
{
	uint32_t crc = 0;
	for (size_t at = 0; at < image->file.size; at += CRC_STEP) {
		struct cursor part =
			cursor_part(image->file, at, MIN(CRC_STEP, image->file.size - at));
		crc = libdeflate_crc32(crc, part.data, part.size);
		image_release(image, part);
	}
	return crc;
}

// A build id can be set by hand, and tools that rewrite code may leave it as it was.
static bool same_code_size(const struct image *a, const struct image *b)
{
	const struct image_section *ours = image_section(a, ".text");
	const struct image_section *theirs = image_section(b, ".text");
	return !ours || !theirs || ours->header.sh_size == theirs->header.sh_size;
}

static bool check_belongs(const struct binary *binary, enum binary_attachment what,
			  const struct image *image, struct error *err)
{
	const struct binary_info *info = &binary->info;
	struct build_id id = build_id_of(image);
	if (what == BINARY_ALT_FILE)
		return same_build_id(id, info->alt_build_id) ||
		       error_set(err, ESTALE, "not the dwz file that the DWARF refers to");
	bool both_have_ids = id.size && info->build_id.size;
	if (both_have_ids && !same_build_id(id, info->build_id))
		return error_set(err, ESTALE, "the debug file has another build id");
	if (!same_code_size(&binary->file, image))
		return error_set(err, ESTALE, "the debug file describes code of another size");
	if (both_have_ids)
		return true;
	if (!info->debug_link[0])
		return error_set(err, ESTALE,
				 "no build id or debug link to check the debug file by");
	return crc_of(image) == binary->debug_link_crc ||
	       error_set(err, ESTALE, "the debug file does not have the debug link's CRC");
}

bool binary_attach(struct binary *binary, enum binary_attachment what, int fd, struct error *err)
{
	struct image *place = what == BINARY_ALT_FILE ? &binary->alt : &binary->debug;
	if (place->elf) // Others may hold its handle.
		return error_set(err, EEXIST, "such a file is attached already");
	struct image image;
	if (!image_open(&image, fd, err))
		return false;
	if (!check_belongs(binary, what, &image, err)) {
		image_close(&image);
		return false;
	}
	forget(binary);
	if (what == BINARY_DEBUG_FILE && has_dwarf(&image))
		image_close(&binary->alt); // It went with the DWARF that this replaces.
	*place = image;
	describe_dwarf(binary);
	return true;
}

const struct binary_info *binary_info(const struct binary *binary)
{
	return &binary->info;
}

uint64_t binary_find_symbol(const struct binary *binary, const char *name)
{
	if (*name == '.') {
		const struct image_section *section = image_section(&binary->file, name);
		return section ? section->header.sh_addr : 0;
	}
	struct symtab_source exported = symtab_dynamic(&binary->file);
	struct symtab_source all = symtab_static(&binary->file);
	uint64_t address = symtab_source_address(&exported, name);
	return address ? address : symtab_source_address(&all, name);
}

static bool take_identifier(const char *symbol, char out[static BINARY_FUNCTION_BYTES])
{
	size_t whole = identifier_length(symbol), length = whole;
	if (symbol[whole] && symbol[whole] != '@') // Such as a function's cold part.
		return false;
	char *name = (char *)symbol;
	if (text_starts_with(symbol, "_Z"))
		length = strtoul(symbol + 2, &name, 10);
	if (!length || length >= BINARY_FUNCTION_BYTES || length > (size_t)(symbol + whole - name))
		return false;
	memset(out, 0, BINARY_FUNCTION_BYTES);
	memcpy(out, name, length);
	return true;
}

bool binary_next_function(const struct binary *binary, bool exported, const char *glob,
			  uint64_t *index, struct binary_function *out)
{
	struct symtab_source source = (exported ? symtab_dynamic : symtab_static)(&binary->file);
	for (const char *symbol;
	     (symbol = symtab_source_next_function(&source, index, &out->address));)
		if (take_identifier(symbol, out->name) && fnmatch(glob, out->name, 0) == 0 &&
		    image_is_code(&binary->file, out->address))
			return true;
	return false;
}

bool binary_load_bias(const struct binary_segment *segments, size_t count, uint64_t start,
		      uint64_t size, uint64_t offset, uint64_t *bias)
{
	for (const struct binary_segment *each = segments; each < segments + count; each++)
		if (each->executable &&
		    (each->offset - offset < size || offset - each->offset < each->size)) {
			*bias = start - offset + each->offset - each->address;
			return true;
		}
	return false;
}

static const struct symtab *symbols_of(struct binary *binary)
{
	if (binary->tried_symbols)
		return &binary->symbols;
	struct symtab_source sources[] = { symtab_static(&binary->debug),
					   symtab_static(&binary->file),
					   symtab_dynamic(&binary->file) };
	if (!sources[0].symbols.size && unpack_mini_debug(&binary->file, &binary->mini) &&
	    same_code_size(&binary->file, &binary->mini))
		sources[0] = symtab_static(&binary->mini);
	sources[0].shift = image_shift(&binary->file, sources[0].image);
	symtab_init(&binary->symbols, sources, ARRAY_SIZE(sources));
	binary->tried_symbols = true;
	return &binary->symbols;
}

static const struct go_table *go_of(struct binary *binary)
{
	if (binary->info.is_go && !binary->tried_go)
		go_table_find(&binary->file, &binary->go);
	binary->tried_go = true;
	return &binary->go;
}

static struct dwarf_names *dwarf_of(struct binary *binary)
{
	if (binary->info.has_dwarf && !binary->tried_dwarf)
		binary->dwarf =
			dwarf_names_create(dwarf_image(binary), &binary->alt, binary->unpack_limit);
	binary->tried_dwarf = true;
	return binary->dwarf;
}

static void release_big_files(const struct binary *binary)
{
	const struct image *images[] = { &binary->file, &binary->debug, &binary->alt };
	for (size_t i = 0; i < ARRAY_SIZE(images); i++)
		if (images[i]->file.size > BIG_FILE)
			image_release(images[i], images[i]->file);
}

void binary_limit_unpacking(struct binary *binary, size_t bytes)
{
	binary->unpack_limit = bytes;
}

void binary_spare_pages(struct binary *binary, int fd, size_t larger_than)
{
	if (binary->file.file.size > larger_than)
		image_keep_descriptor(&binary->file, fd);
}

bool binary_holds_dwarf(const struct binary *binary)
{
	return binary->dwarf != NULL;
}

void binary_shed_dwarf(struct binary *binary)
{
	dwarf_names_destroy(binary->dwarf);
	binary->dwarf = NULL;
	binary->tried_dwarf = false;
	binary->shed_until = clock_monotonic() + SHED_TIME;
}

// Stubs have names of their own, so a symbol counts only within its section.
static void note_extent(const struct image_section *section, uint64_t address,
			const struct symtab_room *room, struct binary_names *out)
{
	uint64_t first = MAX(room->first, section->header.sh_addr);
	uint64_t last = MIN(room->last, section->header.sh_addr + section->header.sh_size - 1);
	out->same_before = MIN(address - first, UINT16_MAX);
	out->same_after = MIN(last - address, UINT16_MAX);
}

void binary_names(struct binary *binary, uint64_t address, bool dwarf, struct binary_names *out)
{
	frames_clear(out);
	if (++binary->lookups % LOOKUPS_PER_RELEASE == 0)
		release_big_files(binary);
	if (go_names(go_of(binary), address, dwarf, out))
		return;
	const struct symtab *symbols = symbols_of(binary);
	const struct image_section *section = image_code_section(&binary->file, address);
	const struct image_section *stubs = section && plt_has_stubs(section) ? section : NULL;
	struct symtab_room room;
	const char *name = stubs ? plt_find(&binary->plt, &binary->file, symbols, stubs, address)
				 : symtab_find(symbols, address, !binary->info.is_go, &room);
	if (name)
		frames_name(out, frames_add(out), name, stubs ? "@plt" : "");
	if (name && section && !stubs && !binary->info.is_go && !(dwarf && binary->info.has_dwarf))
		note_extent(section, address, &room, out);
	if (!dwarf || stubs)
		return;
	out->provisional = binary->shed_until && clock_monotonic() < binary->shed_until;
	if (!out->provisional && dwarf_of(binary))
		dwarf_names_add(binary->dwarf, address - binary->dwarf_shift, out);
}

const struct image *binary_image(const struct binary *binary)
{
	return &binary->file;
}

struct Elf *binary_elf(const struct binary *binary)
{
	return binary->file.elf;
}

struct Elf *binary_debug_elf(const struct binary *binary)
{
	return image_shift(&binary->file, &binary->debug) ? NULL : binary->debug.elf;
}

const struct go_table *binary_go_table(struct binary *binary)
{
	return go_of(binary);
}
