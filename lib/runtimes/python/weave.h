// Puts a thread's Python frames among its native ones, in the place of the interpreter's own.
#pragma once

#include "runtimes/python/format.h"
#include "runtimes/python/roles.h"
#include "runtimes/runtime.h"

struct weave_frame {
	struct resolved resolved;
	uint32_t anchor; // See python_frame.
	uint32_t place; // The weaver's: the native frame that runs it, or one past the last.
};

// All zeros is ready for use.
struct weaver {
	VEC(struct weave_frame) frames; // The caller's to fill: at least one, innermost first.
	VEC(enum python_role) roles;
	VEC(struct resolved) woven;
	struct map known_roles;
	struct arena sites; // Those that the latest stack needed.
};

void weaver_deinit(struct weaver *weaver);
size_t weaver_bytes(const struct weaver *weaver);

// False, with the stack as it was, if the frames cannot be those of its evaluators.
bool weave(struct weaver *weaver, const struct python_stack *head, struct runtime_stack *stack);
