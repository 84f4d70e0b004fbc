// From what a runtime calls a piece of code to what people call it.
#pragma once

#include "base/buf.h"
#include "profile/profile.h"

#define JIT_MAX_NAME 4000 // Bytes of a name that are looked at.

// All zeros is an empty one.
struct jit_name {
	struct buf name, file;
	struct buf signature; // Where overloads share the name.
	struct buf module; // .NET's assembly.
	uint32_t start_line, line;
	enum frame_kind kind;
	bool from_v8;
};

void jit_name_deinit(struct jit_name *name);

// `out` must be empty. Its texts come out clean, as in base/text.h, and are empty where unknown.
void jit_name_parse(const char *raw, size_t size, struct jit_name *out);

// A script's address without any "file://".
const char *jit_name_path(const char *address);
