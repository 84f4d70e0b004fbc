// Errors that carry their context: "load a.data: offset 104: need 8 bytes".
#pragma once

#include <stdbool.h>

#define PRINTF(format_at, args_at) __attribute__((format(printf, format_at, args_at)))

// Lives in the caller's storage, so reporting never allocates.
struct error {
	int code; // An errno value.
	char text[512];
};

void error_format(struct error *err, int code, const char *fmt, ...) PRINTF(3, 4);
void error_prefix(struct error *err, const char *fmt, ...) PRINTF(2, 3);

// Both are false, for `return error_set(...)`. error_wrap() prepends "context: ".
#define error_set(err, code, ...) (error_format(err, code, __VA_ARGS__), false)
#define error_wrap(err, ...) (error_prefix(err, __VA_ARGS__), false)
