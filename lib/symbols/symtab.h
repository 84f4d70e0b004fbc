// The functions in ELF symbol tables, by address. Names stay in the files until they are asked for.
#pragma once

#include "symbols/image.h"

#define SYMTAB_MAX_SYMBOLS (8U << 20) // Read from one table.
#define SYMTAB_MAX_SOURCES 3
#define SYMTAB_MAX_REACH (64 * KIB) // Of a symbol that has no size.
#define SYMTAB_PEEK_BYTES 512 // A longer name is read where it is mapped.

struct symtab_source {
	const struct image *image;
	struct cursor symbols, names;
	uint64_t shift; // Added to its addresses: see image_shift().
	bool has_locals; // So the gap after a symbol is not some function that was stripped.
};

// Stands for a few symbols that are neighbours by address.
struct symtab_block {
	uint64_t start; // Of its first.
	uint64_t end; // The furthest that any symbol reaches, in it or before it.
};

// All zeros is an empty table. It borrows the images.
struct symtab {
	struct symtab_source sources[SYMTAB_MAX_SOURCES];
	unsigned source_count;
	// Addresses and sizes stay in the files too, so that a million functions take 7 MB.
	VEC(uint32_t) order; // A source and an index into it, for each function by address.
	VEC(uint16_t) distances; // Of each from its block's start; UINT16_MAX if too far.
	VEC(struct symtab_block) blocks;
};

// Both have no symbols if the image lacks the table. The dynamic one needs no section headers.
struct symtab_source symtab_static(const struct image *image);
struct symtab_source symtab_dynamic(const struct image *image);
// The name of a symbol by its index, or "".
const char *symtab_source_name(const struct symtab_source *source, uint64_t index);

// The address of the defined symbol, of any type, that has this name; or 0.
uint64_t symtab_source_address(const struct symtab_source *source, const char *name);

// The name and address of the next defined function from *index on, which it moves past that; or
// NULL.
const char *symtab_source_next_function(const struct symtab_source *source, uint64_t *index,
					uint64_t *address);

void symtab_init(struct symtab *table, const struct symtab_source *sources, unsigned count);
void symtab_deinit(struct symtab *table);

struct symtab_room {
	uint64_t first, last; // Addresses around the one sought that have the same name.
	char names[2][SYMTAB_PEEK_BYTES]; // The best so far, and its rival.
};

// The linker's name of the function that covers the address, or NULL. It lies in its image or in
// `room`. Only with `unsized` may a symbol that has no size cover anything.
const char *symtab_find(const struct symtab *table, uint64_t address, bool unsized,
			struct symtab_room *room);
// The name of the indirect function whose resolver starts at the address, in its image; or NULL.
const char *symtab_find_ifunc(const struct symtab *table, uint64_t address);
