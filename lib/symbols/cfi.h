// Call-frame information, reduced to small rules that can be cached and can cross a socket.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Registers have their DWARF numbers.
enum {
	CFI_X86_FP = 6,
	CFI_X86_SP = 7,
	CFI_X86_PC = 16,
	CFI_ARM64_FP = 29,
	CFI_ARM64_LR = 30,
	CFI_ARM64_SP = 31,
	CFI_REGISTERS = 32,
	CFI_CFA = CFI_REGISTERS, // As a base: the caller's stack pointer.
};

// What a function must hand back intact, and so what its caller's CFA can depend on.
#define CFI_X86_CALLEE_SAVED 0xf048U // rbx, rbp, r12 to r15
#define CFI_ARM64_CALLEE_SAVED 0x3ff80000U // x19 to x29

enum cfi_method {
	CFI_FRAME_POINTER, // Nothing better is known.
	CFI_TABLE, // The rule's CFA and places come from the compiler.
	CFI_TRACED, // They come from following the instructions, so the result needs checking.
	CFI_ROOT, // The first function of a thread.
	CFI_SIGRETURN, // The stack holds the kernel's signal frame.
};

enum cfi_flag {
	// The next byte could be a return address.
	CFI_ENDS_CALL = 1,
	// The next byte is code that functions return to although it never called them: the signal
	// trampoline, or the bottom of a makecontext() stack.
	CFI_BEFORE_SIGRETURN = 2,
	CFI_BEFORE_ROOT = 4,
	// If the system call's result is 0, this is a thread with no frames yet.
	CFI_AFTER_CLONE = 8,
	CFI_ROOT_IF_NO_FRAME = 16, // This code clears the frame pointer to mark a stack's bottom.
	CFI_INTERRUPTS = 32, // The caller made no call: its address is exact.
	CFI_KEEPS_RECORD = 64, // The frame pointer is in use, although the CFA is not based on it.
};

enum cfi_how { CFI_LOST, CFI_VALUE, CFI_LOAD };

// Where the caller's value of a register is: base + 8 * words, or in memory at that address.
struct cfi_place {
	uint8_t target : 6, how : 2;
	uint8_t base;
	int16_t words;
};

#define CFI_MAX_SAVED 11

// How to step from one address to its caller. Plain data with no pointers or padding, so that equal
// rules are equal bytes.
struct cfi_rule {
	uint8_t method, flags;
	// CFA = base + index * scale + offset; with `loads`, what is stored there plus the addend.
	uint8_t cfa_base, cfa_index, cfa_scale, cfa_loads;
	uint16_t saved_count;
	int32_t cfa_offset, cfa_addend;
	struct cfi_place return_address;
	// Callee-saved registers that are not here are intact.
	struct cfi_place saved[CFI_MAX_SAVED];
};
_Static_assert(sizeof(struct cfi_rule) == 64, "a rule has no padding");

// Whether every field is in range. The unwinder takes no other rule.
bool cfi_rule_is_valid(const struct cfi_rule *rule);

struct Elf;
struct go_table;
struct image;
struct cfi; // The rules of one ELF file. Belongs to one thread at a time.

// elf must outlive the result. NULL unless it is for x86-64 or arm64. Tables are read on demand.
struct cfi *cfi_create(struct Elf *elf);
void cfi_destroy(struct cfi *cfi); // Accepts NULL.

// Adds the .debug_frame of a separate debug file, which is borrowed for the call.
void cfi_attach(struct cfi *cfi, struct Elf *debug);
// Has it peek at the file through this image of it, which must outlive cfi.
void cfi_use_image(struct cfi *cfi, const struct image *image);
// Adds the table of a Go program, which must outlive cfi.
void cfi_use_go(struct cfi *cfi, const struct go_table *table);

// `address` is a link-time address: that of an instruction, or a return address less one. False
// where the file has no code.
bool cfi_find(struct cfi *cfi, uint64_t address, struct cfi_rule *out);

// The start of the table entry that covers the address, or 0.
uint64_t cfi_function_start(struct cfi *cfi, uint64_t address);
