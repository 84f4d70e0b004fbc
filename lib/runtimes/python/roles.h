// What a native function is to the interpreter, by its name.
#pragma once

#include "base/map.h"

enum python_role {
	PYTHON_WORKER = 1, // It does work that a profile should show.
	PYTHON_UNNAMED,
	PYTHON_OPERATOR, // It works itself, or for some objects only calls a special method.
	PYTHON_GLUE, // It only passes a call on.
	PYTHON_EVALUATOR, // It runs Python frames.
};

// `cache` starts empty and stays small. The caller frees it.
enum python_role python_role(struct map *cache, const char *name, size_t length);
