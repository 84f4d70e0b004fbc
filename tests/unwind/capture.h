// The files that pass between the programs in this folder. `stepper` captures its own stack at
// every instruction, `resolve` finds the rules that those stacks need, and `replay` unwinds them.
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "unwind/unwind.h"

#define CAPTURE_MAX_OBJECTS 16
#define CAPTURE_MAX_DEPTH 64

struct capture_object {
	char path[512];
	uint64_t bias, start, end; // Of its code.
};

struct capture_header {
	uint64_t arch, object_count;
	struct capture_object objects[CAPTURE_MAX_OBJECTS];
};

// Its stack follows it.
struct capture_sample {
	char scene[16];
	uint64_t register_mask, registers[33];
	uint64_t depth, callers[CAPTURE_MAX_DEPTH]; // The calls seen so far that have not returned.
	uint64_t stack_size;
};

struct capture_rule {
	uint64_t address, place;
	struct cfi_rule rule;
};

static inline FILE *capture_open(const char *path, struct capture_header *header)
{
	FILE *file = fopen(path, "rb");
	if (!file || fread(header, sizeof(*header), 1, file) != 1)
		abort();
	return file;
}

// *input lasts until the next call.
static inline bool capture_next(FILE *file, const struct capture_header *header,
				struct capture_sample *sample, struct unwind_input *input)
{
	static uint8_t stack[1 << 18];
	if (fread(sample, sizeof(*sample), 1, file) != 1)
		return false;
	if (sample->stack_size > sizeof(stack) ||
	    fread(stack, 1, sample->stack_size, file) != sample->stack_size)
		abort();
	*input = (struct unwind_input){ .arch = header->arch,
					.register_mask = sample->register_mask,
					.registers = (const uint8_t *)sample->registers,
					.stack = stack,
					.stack_size = sample->stack_size };
	return true;
}
