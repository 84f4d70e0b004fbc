// A Java method, as read from the JVM's metadata.
#pragma once

#include "runtimes/hotspot/layout.h"

#define METHOD_MAX_SYMBOL 1024 // Bytes of a class's, method's or file's name. The rest is cut.
#define METHOD_MAX_LINE_TABLE (16 * KIB)

// What a cache needs of each thing that was read.
struct cached {
	struct seal seals[PEEK_MAX_SEALS];
	size_t bytes;
	uint32_t used; // The latest round in which it was wanted.
	uint32_t checked; // And in which its seals held.
};

struct method_line {
	uint16_t bytecode, line;
};

struct method {
	struct cached cached;
	uint32_t refs;
	uint64_t address;
	uint64_t code, code_size; // Of its bytecodes. A native method has none.
	char *name, *file; // "java.util.HashMap.get" and "java/util/HashMap.java", or "".
	size_t line_count;
	struct method_line lines[];
};

// The result has one reference. NULL if no method is there.
struct method *method_read(const struct layout *layout, struct peek *peek, uint64_t address);
void method_release(struct method *method); // Accepts NULL.

uint32_t method_line(const struct method *method, int64_t bytecode); // 0 if it is not known.

// Appends a class's name as Java spells it, less the parts that differ from run to run.
void method_append_class(struct buf *out, const char *internal_name);
