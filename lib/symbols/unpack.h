// The compressed parts of ELF files.
#pragma once

#include "symbols/image.h"

#define UNPACK_MAX_MINI_DEBUG (32 * MIB)

// The memory that a section's contents would take: 0 unless they are compressed.
uint64_t unpack_cost(const struct image *image, const struct image_section *section);

// A section's contents, overrun if they are damaged. Where they had to be decompressed (zlib or
// zstd), *owned is their heap block. The caller checks unpack_cost() first.
struct cursor unpack_section(const struct image *image, const struct image_section *section,
			     void **owned);

// Opens the file of symbols in .gnu_debugdata. False if there is no good one.
bool unpack_mini_debug(const struct image *image, struct image *out);
