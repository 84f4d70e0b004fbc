// Text from outside: names from processes and binaries, and files as people save them.
#pragma once

#include <stdbool.h>
#include <string.h>

#include "base/buf.h"

#define TEXT_BOM "\xef\xbb\xbf"

// Whether it is valid UTF-8 with no control character.
bool text_is_clean(const char *text, size_t size);
// Appends it so: a control character becomes a space, and an invalid byte U+FFFD. A sequence that
// is cut short by the end, as in the kernel's 15-byte names, is dropped.
void text_append_clean(struct buf *out, const char *text, size_t size);
// Appends a JSON string with its quotes. It is also safe inside an HTML script element.
void text_append_json(struct buf *out, const char *text);
void text_append_hex(struct buf *out, const uint8_t *data, size_t size);
void text_append_code_point(struct buf *out, uint32_t point); // As UTF-8.

// Appends a text file's contents as UTF-8 with \n line ends. It takes a BOM, UTF-16 of either byte
// order, CRLF and CR. Other bytes pass through.
void text_append_decoded(struct buf *out, const uint8_t *data, size_t size);

// Cuts white space from both ends, in place.
char *text_trim(char *text);

static inline bool text_starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool text_ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text), tail = strlen(suffix);
	return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

// Copies as much as fits, and always ends with a NUL.
static inline void text_copy(char *out, size_t capacity, const char *text)
{
	size_t length = strnlen(text, capacity - 1);
	memcpy(out, text, length);
	out[length] = 0;
}
