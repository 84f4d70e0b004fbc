#include "base/mem.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/huge_pages.h"

#define LEAST_FOR_HUGE_PAGES (4 * MIB)

static atomic_bool huge_pages_wanted;

void huge_pages_want(void)
{
	// Left to itself, glibc comes to serve such blocks from heaps that have small pages.
	mallopt(M_MMAP_THRESHOLD, LEAST_FOR_HUGE_PAGES);
	mallopt(M_TRIM_THRESHOLD, 8 * LEAST_FOR_HUGE_PAGES);
	huge_pages_wanted = true;
}

static void *checked(void *block)
{
	if (!block) {
		fputs("perfsnap: out of memory\n", stderr);
		abort();
	}
	return block;
}

// To the ends of its pages, since a mapping that advice has split can no longer grow in place.
static void *advised(void *block, size_t size)
{
	if (size >= LEAST_FOR_HUGE_PAGES && huge_pages_wanted) {
		size_t before = (uintptr_t)block % (size_t)getpagesize();
		madvise((char *)block - before, before + malloc_usable_size(block), MADV_HUGEPAGE);
	}
	return block;
}

void *mem_zeroed(size_t count, size_t size)
{
	return advised(checked(calloc(count ? count : 1, size ? size : 1)), count * size);
}

void *mem_resize(void *block, size_t count, size_t size)
{
	return advised(checked(reallocarray(block, count ? count : 1, size ? size : 1)),
		       count * size);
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
