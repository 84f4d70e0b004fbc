// cmocka, after the headers that it needs.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define TEST(name) static void name(__attribute__((unused)) void **state)

// Like assert_true(), but it tells the static analyzer that a failure does not return.
#define require(condition)                          \
	do {                                        \
		if (!(condition)) {                 \
			fail_msg("%s", #condition); \
			abort();                    \
		}                                   \
	} while (0)

#define assert_contains(text, part)                                      \
	do {                                                             \
		if (!strstr(text, part))                                 \
			fail_msg("\"%s\" lacks \"%s\"", (text), (part)); \
	} while (0)
