// Reads the INPUT operands: files of any format, folders of them, and standard input.
#pragma once

#include "base/options.h"
#include "fold/fold.h"

#define INPUTS_MAX_BYTES GIB // Of a file that is read into memory, as all but perf.data are.

struct input {
	const char *name;
	const char *format;
	struct profile *profile; // A handler that keeps it sets this to NULL.
	const char *damage; // Why only a part could be read, or NULL. It has been logged.
};

// Returns false to stop the reading.
typedef bool input_handler(void *context, struct input *input);

// Reads the operands, and what follows "--". An input that cannot be read is logged and passed
// over. Returns whether all was read, whole.
bool inputs_read(const struct options *options, const struct fold_options *fold,
		 input_handler *handler, void *context);

// Logs a usage error and returns false if there is no operand.
bool inputs_given(const struct options *options);
