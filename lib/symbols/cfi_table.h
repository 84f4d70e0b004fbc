// One .eh_frame or .debug_frame section, read by libdw.
#pragma once

#include <libelf.h>

#include "symbols/cfi.h"

#define CFI_DEBUG_FRAME_MAX_BYTES (64 << 20) // Before and after decompression.

struct cfi_table;

// Both give NULL if there is no such table. The first needs elf to outlive it; the second copies.
struct cfi_table *cfi_table_create_eh(Elf *elf);
struct cfi_table *cfi_table_create_debug(Elf *elf);
void cfi_table_destroy(struct cfi_table *table); // Accepts NULL.

// These accept a NULL table, which covers nothing.
bool cfi_table_find(struct cfi_table *table, uint64_t address, struct cfi_rule *out);
uint64_t cfi_table_function_start(struct cfi_table *table, uint64_t address);
