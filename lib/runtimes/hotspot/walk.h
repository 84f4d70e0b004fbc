// Steps from a frame in a JVM's code to its caller. A step counts only if it leads to a place that
// could have made the call.
#pragma once

#include "runtimes/hotspot/answers.h"

struct java_walk {
	struct answers *answers;
	const struct runtime_sample *sample;
	struct mapping *library;
	const struct machine *machine; // For java_step().
};

struct java_frame {
	struct site *site; // NULL if it cannot be named.
	enum frame_kind kind;
	bool lost; // It lacks a name or a caller that it should have had.
	const char *notice; // Or NULL.
};

enum unwind_advice java_step(const struct java_walk *walk, struct frame *frame,
			     struct java_frame *out);

// Names an address for which there is no copy of the stack.
struct java_frame java_name(const struct java_walk *walk, uint64_t pc, bool interrupted);
