// One frame's registers, and the ways to get from them to its caller's.
#pragma once

#include "unwind/unwind.h"

struct frame {
	uint64_t registers[CFI_REGISTERS + 1]; // By DWARF number, then the CFA during a step.
	uint64_t known; // A bit for each of them.
	uint64_t pc;
	uint64_t floor; // The stack pointer, or a lower bound on it where that is not known.
	bool interrupted; // pc is exact, and is not a return address.
};

// What is the same for all frames of a sample.
struct machine {
	enum unwind_arch arch;
	unsigned sp, fp; // Register numbers.
	uint64_t address_mask; // Removes a pointer authentication code.
	const uint8_t *stack;
	uint64_t stack_start, stack_size;
};

enum step {
	STEP_DONE,
	STEP_OFF_COPY, // It needs memory that was not copied.
	STEP_FAILED,
};

static inline bool frame_knows(const struct frame *frame, unsigned number)
{
	return frame->known >> number & 1;
}

// False if the sample lacks the program counter. Without a stack pointer nothing can be read.
bool frame_init(struct frame *frame, struct machine *machine, const struct unwind_input *input);

bool machine_read(const struct machine *machine, uint64_t address, uint64_t *value);

// Each turns the frame into its caller's, and unless it is done leaves it as it was.
enum step frame_step_rule(struct frame *frame, const struct machine *machine,
			  const struct cfi_rule *rule);
enum step frame_step_pointer(struct frame *frame, const struct machine *machine);
enum step frame_step_signal(struct frame *frame, const struct machine *machine);

// Whether the rule says that the frame pointer leads to the caller's and to the return address.
bool rule_keeps_frame_record(const struct cfi_rule *rule, const struct machine *machine);
