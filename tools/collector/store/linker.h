// Gives bare snapshots their stacks back, in one profile.
#pragma once

#include "profile/copier.h"
#include "tools/collector/store/library.h"

struct linker {
	struct library *library;
	struct profile *to;
	bool no_inline;
	VEC(struct link *) links; // One for each dictionary that has been needed.
};

void linker_deinit(struct linker *linker);
size_t linker_bytes(const struct linker *linker); // Of the dictionaries that it holds, but one.

// Turns the numbers in the samples into ids for the copier, which lasts until the next call.
// NULL means *err is set.
struct copier *linker_link(struct linker *linker, struct profile *bare, int64_t dictionary,
			   uint32_t highest, struct error *err);
