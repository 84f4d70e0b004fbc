// The instructions by which a function is left, found by decoding it from end to end. A probe must
// never fall inside an instruction, so code that does not decode cleanly has none.
#pragma once

#include "symbols/cfi_code.h"

#define EXITS_MAX 256
#define EXIT_PC 32 // As a base: the address of the exit itself.

enum exit_kind {
	EXIT_NONE,
	EXIT_RETURN,
	EXIT_JUMP, // To base + displacement: a tail call.
	EXIT_LOADED_JUMP, // To what memory holds there.
};

struct function_exit {
	uint64_t address;
	int32_t displacement;
	uint16_t kind;
	uint16_t base; // A register by its DWARF number, or EXIT_PC.
};

// `address` must be the start of an entry of the call-frame table. The code that it jumps to
// directly is searched too. Returns how many there are.
size_t exits_find(struct cfi *cfi, uint64_t address, struct function_exit out[static EXITS_MAX]);
