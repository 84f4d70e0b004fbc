// What the running kernel says about itself.
#pragma once

#include "base/buf.h"
#include "symbols/binary.h"

#define SYSTEM_MAX_KALLSYMS (256 * MIB)

struct build_id system_kernel_id(void); // Its size is 0 if it cannot be read.

// Appends the vdso that this process has, which is that of every 64-bit process here.
void system_append_vdso(struct buf *out);

// Appends the text of /proc/modules, with the use counts and users blanked, as they keep changing.
void system_append_modules(struct buf *out);

// A file in memory with these contents, or -1.
int system_memory_file(const void *data, size_t size);
