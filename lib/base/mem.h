// Allocation and scope cleanup. Sizes that come from input are checked against a limit before they
// get here, so running out of memory is not handled: these functions say so and abort.
#pragma once

#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#ifndef MIN
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#endif
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

#define NEVER_NULL __attribute__((returns_nonnull, warn_unused_result))

NEVER_NULL void *mem_zeroed(size_t count, size_t size);
NEVER_NULL void *mem_resize(void *block, size_t count, size_t size);
NEVER_NULL void *mem_copy(const void *data, size_t size);
NEVER_NULL char *mem_string(const char *text);
NEVER_NULL char *mem_printf(const char *fmt, ...) PRINTF(1, 2);

// Initialise a scoped variable where it is declared, and keep goto out of its function.
#define SCOPED(release) __attribute__((cleanup(release)))

// For any pointer variable: SCOPED(mem_release) char *text = ...
static inline void mem_release(void *variable)
{
	free(*(void **)variable);
}

static inline void fd_release(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

// Takes a descriptor out of a scoped variable.
static inline int fd_take(int *fd)
{
	int taken = *fd;
	*fd = -1;
	return taken;
}
