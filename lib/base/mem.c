#include "base/mem.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void *checked(void *block)
{
	if (!block) {
		fputs("perfsnap: out of memory\n", stderr);
		abort();
	}
	return block;
}

void *mem_zeroed(size_t count, size_t size)
{
	return checked(calloc(count ? count : 1, size ? size : 1));
}

void *mem_resize(void *block, size_t count, size_t size)
{
	return checked(reallocarray(block, count ? count : 1, size ? size : 1));
}

void *mem_copy(const void *data, size_t size)
{
	void *copy = mem_resize(NULL, size, 1);
	return size ? memcpy(copy, data, size) : copy;
}

char *mem_string(const char *text)
{
	return checked(strdup(text));
}

char *mem_printf(const char *fmt, ...)
{
	char *text = NULL;
	va_list args;
	va_start(args, fmt);
	int length = vasprintf(&text, fmt, args);
	va_end(args);
	return checked(length < 0 ? NULL : text);
}
