// Tells whether a mapped file is CPython, by the symbols that it exports, and which.
#pragma once

#include "runtimes/python/layout.h"
#include "symbols/finder.h"
#include "symbols/parser.h"

struct recognizer { // Belongs to one thread at a time.
	struct parser *parser;
	struct finder finder;
	struct binary_info info;
	struct parser_answer room;
};

enum recognition {
	RECOGNIZED_NOTHING, // The file was not found.
	RECOGNIZED_TOO_LATE, // Its mount, or the parser, did not answer in time.
	RECOGNIZED_OTHER,
	RECOGNIZED_PYTHON,
};

// It may block for some seconds. out->runtime is relative to the start of the mapping.
enum recognition python_recognize(struct recognizer *r, const struct file_claim *claim,
				  const struct witness *witness, uint64_t offset,
				  struct python_instance *out);

#define PYTHON_PUBLISHED_BYTES 512

// Fills in the layout and the route, or else the refusal, for out->version. `published` is the
// start of _PyRuntime in the file, or zeros.
void python_choose_layout(const uint8_t published[PYTHON_PUBLISHED_BYTES],
			  struct python_instance *out);
