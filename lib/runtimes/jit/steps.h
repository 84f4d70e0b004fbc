// Steps out of generated code where its frame pointer would skip the caller: in prologues and
// epilogues, and in functions that keep none, such as .NET's small ones.
#pragma once

#include "runtimes/jit/names.h"
#include "runtimes/runtime.h"
#include "symbols/cfi_code.h"

enum way_condition {
	WAY_ALWAYS,
	WAY_IF_PUSHED, // The top of the stack holds the frame pointer's value.
	WAY_UNLESS_FRAMED, // The frame pointer does not point at the top of the stack.
};

// Notes store this, numbers and all. It has no padding.
struct way_out {
	struct cfi_rule rule; // CFI_FRAME_POINTER if there is none.
	uint32_t condition;
};

struct step_site {
	enum unwind_arch arch;
	uint64_t start, end; // Of the function.
	uint64_t address;
	bool returning; // The address is a return address less one.
	const struct jit_name *name;
	struct code code; // As much as is known around the address, which may be none.
};

bool steps_want_code(const struct step_site *site);
struct way_out steps_find(const struct step_site *site);

enum unwind_advice steps_take(const struct way_out *way, const struct process *process,
			      struct frame *frame, const struct machine *machine);
