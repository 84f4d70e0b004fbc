// Names of kernel code: the kernel itself, its modules and BPF programs.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct kallsyms;

struct kernel_symbol {
	const char *name;
	const char *module; // "ext4" or "bpf"; NULL for the kernel itself.
	uint64_t start;
};

// Reads the text of /proc/kallsyms from fd, in pieces. `modules` is the text of /proc/modules,
// which bounds the last symbol of each, or NULL. Fails with EPERM where the addresses are hidden.
struct kallsyms *kallsyms_create(int fd, const char *modules, struct error *err);
void kallsyms_destroy(struct kallsyms *table); // Accepts NULL.

// False where no function covers the address. The texts last until the next call on the table.
bool kallsyms_find(struct kallsyms *table, uint64_t address, struct kernel_symbol *out);

// The address of "_text" or "_stext", which a recording names to show where its kernel was; or 0.
uint64_t kallsyms_anchor(const struct kallsyms *table, const char *name);

// Code that came or went later, from perf's KSYMBOL records. Past a limit, additions are dropped.
void kallsyms_add(struct kallsyms *table, uint64_t start, uint32_t size, const char *name);
void kallsyms_remove(struct kallsyms *table, uint64_t start);

size_t kallsyms_bytes(const struct kallsyms *table);
