// The compressed parts of ELF files.
#pragma once

#include "symbols/image.h"

#define UNPACK_MAX_DWARF (128 * MIB) // For all the sections of one file that are read.
#define UNPACK_MAX_MINI_DEBUG (32 * MIB)

// The size of a section's contents, as its compression header claims if it has one.
uint64_t unpack_size(const struct image *image, const struct image_section *section);

// A section's contents, or none if they are damaged. Where they had to be decompressed (zlib or
// zstd), *owned is their heap block. The caller checks unpack_size() first.
struct cursor unpack_section(const struct image *image, const struct image_section *section,
			     void **owned);

// Opens the file of symbols in .gnu_debugdata. False if there is no good one.
bool unpack_mini_debug(const struct image *image, struct image *out);
