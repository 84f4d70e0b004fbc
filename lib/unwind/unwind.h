// Turns registers and a copy of the stack into return addresses. It opens no files, names nothing
// and allocates nothing, and it unwinds either architecture on either.
#pragma once

#include <stddef.h>

#include "symbols/cfi.h"

enum unwind_arch { UNWIND_X86_64, UNWIND_ARM64 };

struct frame;
struct machine;

enum unwind_advice {
	UNWIND_NO_ADVICE, // The frame is as it was, and frame pointers are tried.
	UNWIND_STEPPED, // The frame is now its caller's.
	UNWIND_AT_ROOT,
	UNWIND_AT_LOSS, // The walk ends here.
};

// Is asked about each frame whose code has no rule. `index` is its position in the addresses.
typedef enum unwind_advice unwind_guide(void *context, size_t index, struct frame *frame,
					const struct machine *machine);

// A frame's stack and frame pointers; each 0 where it is not known.
struct unwind_position {
	uint64_t sp, fp;
};

struct unwind_input {
	enum unwind_arch arch;
	// As in a perf sample: one u64 for each bit of the mask, at any alignment.
	uint64_t register_mask;
	const uint8_t *registers;
	// The stack from the sampled stack pointer up: only the bytes that are real.
	const uint8_t *stack;
	size_t stack_size;
	// The kernel's frame-pointer walk of the same sample, innermost first, if there is one. It
	// carries a stack of frame pointers on past the end of the copy.
	const uint8_t *chain;
	size_t chain_count;
	bool in_kernel; // The thread had entered the kernel, by a system call or otherwise.

	// Either may be NULL. The guide gets the lookup's context.
	unwind_guide *guide;
	struct unwind_position *positions; // Written beside the addresses.
};

enum unwind_place {
	UNWIND_UNMAPPED, // No executable mapping holds the address.
	UNWIND_NO_RULE, // Code without a table: JIT output, or a file that cannot be read.
	UNWIND_RULE,
};

// Looks up a run-time address. *rule need last only until the next call.
typedef enum unwind_place unwind_lookup(void *context, uint64_t address,
					const struct cfi_rule **rule);

enum unwind_end {
	UNWIND_ROOT, // It reached the thread's first function.
	UNWIND_COPY_ENDED, // The stack is deeper than the copy.
	UNWIND_STUCK, // No rule or frame pointer led on.
	UNWIND_TOO_DEEP, // `addresses` is full.
};

// Writes addresses that are ready to be named, innermost first: a caller's is its return address
// less one, and that of a frame which was interrupted is exact.
enum unwind_end unwind_stack(const struct unwind_input *input, unwind_lookup *lookup, void *context,
			     uint64_t *addresses, size_t capacity, size_t *count);
