// The names in one ELF file and its separate debug files. It opens no files, and this is the code
// that reads hostile input: the agent reaches it only through symbols/parser.h.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/error.h"

#define BUILD_ID_MAX 64
#define BINARY_MAX_SEGMENTS 32
#define BINARY_MAX_INLINES 32 // Frames for one address. The innermost ones beyond it are dropped.
#define BINARY_NAME_BYTES 32768 // Text for one address.
#define BINARY_FUNCTION_BYTES 88 // Of a name that is listed.
#define BINARY_UNPACK_LIMIT ((size_t)256 << 20)

struct build_id {
	uint8_t size; // 0: none.
	uint8_t bytes[BUILD_ID_MAX];
};

struct binary_segment {
	uint64_t offset, size, address; // Of a PT_LOAD; size is in the file.
	uint32_t executable;
};

// Plain data with no pointers, as is binary_names, so that it can cross a socket.
struct binary_info {
	uint16_t machine; // EM_X86_64 and so on.
	uint8_t is_64_bit;
	uint8_t has_dwarf; // With what is attached so far. If not, look for a debug file.
	uint8_t is_go;
	struct build_id build_id;
	char debug_link[256]; // The file name in .gnu_debuglink, or "".
	// The dwz file that the DWARF refers to and that is not attached yet, if any.
	struct build_id alt_build_id;
	char alt_path[512];
	uint64_t entry; // e_entry
	uint32_t segment_count;
	struct binary_segment segments[BINARY_MAX_SEGMENTS];
};

// The texts are offsets into binary_names.text, where 0 is "".
struct binary_frame {
	uint32_t name; // Demangled.
	uint32_t system_name; // The linker's name, where that differs.
	uint32_t file;
	uint32_t line; // In this function: for all but the innermost frame, the line of the call.
	uint32_t start_line;
	uint32_t discriminator; // DWARF's, of the line.
};

struct binary_names {
	uint32_t count; // 0: nothing is known to cover the address.
	uint32_t
		provisional; // The DWARF was not at hand: see binary_shed_dwarf(). Ask again later.
	// So many addresses before and after this one have the same names too, at the least.
	uint16_t same_before, same_after;
	struct binary_frame frames[BINARY_MAX_INLINES]; // The real function first, then inward.
	uint32_t text_size;
	char text[BINARY_NAME_BYTES];
};

struct binary_function {
	uint64_t address;
	char name[BINARY_FUNCTION_BYTES];
};

// How many of its first bytes may be part of a name in C.
static inline size_t identifier_length(const char *text)
{
	return strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
}

enum binary_attachment { BINARY_DEBUG_FILE, BINARY_ALT_FILE };

struct binary; // Belongs to one thread at a time.

// Maps the file and reads only its headers; the rest is read when first needed. The descriptor is
// borrowed for this call only. A debug file alone is accepted. NULL means *err is set.
struct binary *binary_create(int fd, struct error *err);
void binary_destroy(struct binary *binary); // Accepts NULL.

// Fails unless the file belongs to this binary, by build id or else by the debug link's CRC.
bool binary_attach(struct binary *binary, enum binary_attachment what, int fd, struct error *err);

const struct binary_info *binary_info(const struct binary *binary);

// Compressed DWARF that would take more bytes than this is left unread, and symbols name the code.
// A sixteenth as much, and at least 4 MiB, is allowed for indexes. Call it before the first lookup,
// to replace BINARY_UNPACK_LIMIT.
void binary_limit_unpacking(struct binary *binary, size_t bytes);

// If the file is large, lookups from now on read most of what they need, and do not map it. `fd` is
// the descriptor that it was created with, and is borrowed. Call it once at most.
void binary_spare_pages(struct binary *binary, int fd, size_t larger_than);

// Shedding frees what was read of the DWARF. So that files which do not fit together are not read
// in turn for every address, symbols alone then answer for 5 s.
bool binary_holds_dwarf(const struct binary *binary);
void binary_shed_dwarf(struct binary *binary);

// `address` is a link-time address. Without `dwarf` it gives one frame, with no file or line.
void binary_names(struct binary *binary, uint64_t address, bool dwarf, struct binary_names *out);

// The link-time address of a symbol, or with a leading "." of a section; 0 if there is none.
uint64_t binary_find_symbol(const struct binary *binary, const char *name);

// The next function whose name is an identifier that matches the glob, from *index on in the table
// of exported symbols or else of all. A C++ function outside any namespace has its plain name.
bool binary_next_function(const struct binary *binary, bool exported, const char *glob,
			  uint64_t *index, struct binary_function *out);

// What to add to link-time addresses, in a process that has `size` bytes of code from `offset` in
// the file mapped at `start`. False if no executable segment lies there.
bool binary_load_bias(const struct binary_segment *segments, size_t count, uint64_t start,
		      uint64_t size, uint64_t offset, uint64_t *bias);

// libelf's handles of the file and of its attached debug file (or NULL), for symbols/cfi.h.
// A debug file whose addresses are not the file's is withheld.
struct Elf *binary_elf(const struct binary *binary);
struct Elf *binary_debug_elf(const struct binary *binary);
const struct image *binary_image(const struct binary *binary);
// Go's table, for the same. In other programs it covers no address.
const struct go_table *binary_go_table(struct binary *binary);
