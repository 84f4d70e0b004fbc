// The kernel's names, packed: neighbours mostly share a prefix, so each keeps only what differs
// from the one before. All zeros is an empty list.
#pragma once

#include "base/buf.h"
#include "base/vec.h"

#define KALLSYMS_NAME_MAX 512 // With the NUL, as in the kernel.

struct kallsyms_names {
	struct buf text;
	VEC(uint32_t) restarts; // Where in the text the names that are kept whole begin.
	uint32_t count;
	char last[KALLSYMS_NAME_MAX];
};

void kallsyms_names_deinit(struct kallsyms_names *names);
// Returns its number, counting from 1.
uint32_t kallsyms_names_add(struct kallsyms_names *names, const char *name, size_t length);
void kallsyms_names_trim(struct kallsyms_names *names); // Gives back the spare capacity.
void kallsyms_names_get(const struct kallsyms_names *names, uint32_t number,
			char out[static KALLSYMS_NAME_MAX]);
