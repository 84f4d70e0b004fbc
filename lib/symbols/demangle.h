// From the linker's names to the ones that people read.
#pragma once

#include <stddef.h>

#define DEMANGLE_MAX 4096 // Bytes of a name, with its NUL. A longer one is cut.
#define DEMANGLE_LONG 768 // A name beyond this loses the arguments of its templates.

// The length without a symbol version or the endings of a compiler's clones, such as ".isra.0".
size_t demangle_stem(const char *name, size_t length);

// C++ loses its parameters and Rust its hash. Any other name comes out as its stem.
void demangle(const char *name, char out[static DEMANGLE_MAX]);

// Turns a long "a<b, c>::d" into "a<...>::d", as demangle() does.
void demangle_shorten(char name[static DEMANGLE_MAX]);
