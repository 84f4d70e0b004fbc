// Splits an x86-64 instruction into its fields. It knows their layout and not their meaning.
#pragma once

#include "symbols/cfi_code.h"

#define X86_MAX_LENGTH 15
#define X86_NO_BASE 0xff

struct x86_instruction {
	unsigned length;
	unsigned opcode; // 0x100 is added in the 0f map. It is 0x200 for all vector-only maps.
	bool wide, narrow; // Operands of 64 or of 16 bits.
	unsigned group; // The middle of ModRM as an extension of the opcode.
	// Registers have their DWARF numbers.
	unsigned reg; // From ModRM, or from the opcode where there is no ModRM.
	bool direct; // The other operand is the register `base`, and not memory.
	bool pc_relative;
	unsigned base; // X86_NO_BASE unless the address is just a register and a displacement.
	int64_t displacement, immediate;
};

// False for bytes that no compiler would emit as the next instruction, and for traps.
bool x86_decode(const struct code *code, uint64_t address, struct x86_instruction *out);
