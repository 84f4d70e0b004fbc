// The versions of CPython whose frames can be read. docs/python.md says how to add one.
#pragma once

#include <stddef.h>

#include "runtimes/python/layout.h"

struct python_version {
	unsigned major, minor;
	// For one without Py_Version: a symbol that it was the first to export.
	const char *first_symbol;
	struct python_route route;
	// For one that publishes its offsets at the start of _PyRuntime: where each stands there.
	// They then take the place of `route`, since they can move from one release to the next.
	struct python_route published;
	struct python_layout layout;
};

extern const struct python_version python_versions[]; // Oldest first.
extern const size_t python_version_count;
