// What the instructions themselves say about the stack, for x86-64 and arm64.
#pragma once

#include <stddef.h>

#include "symbols/cfi.h"

// An executable segment.
struct code {
	const uint8_t *bytes;
	uint64_t address, size;
};

// The `size` bytes at an address, or NULL unless all are in the segment.
static inline const uint8_t *code_at(const struct code *code, uint64_t address, size_t size)
{
	uint64_t offset = address - code->address;
	return offset <= code->size && size <= code->size - offset ? code->bytes + offset : NULL;
}

struct code_ops {
	// Whether a signal trampoline is at, or has just made its system call from, the address.
	bool (*in_sigreturn)(const struct code *code, uint64_t address);
	// The enum cfi_flag that the bytes around the address call for.
	unsigned (*flags)(const struct code *code, uint64_t address);
};

extern const struct code_ops code_x86_ops, code_arm64_ops;
