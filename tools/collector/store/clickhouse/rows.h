// ClickHouse's RowBinary format, of which only 64-bit numbers and strings are used, and the pieces
// of SQL that carry values. No text from outside is ever put into SQL as it is.
#pragma once

#include "base/buf.h"
#include "base/cursor.h"
#include "base/vec.h"

// A reply. All zeros is an empty one.
struct rows {
	struct buf bytes;
	struct cursor at;
};

void rows_deinit(struct rows *rows);

// Read every column of a row, and then check once, before any of it is used.
static inline bool rows_more(const struct rows *rows)
{
	return cursor_left(&rows->at) > 0;
}

int64_t rows_number(struct rows *rows);
// It lasts as long as the reply. Never NULL.
const void *rows_bytes(struct rows *rows, size_t *size);
// The same with a NUL after it, for which the reply is changed in place.
const char *rows_text(struct rows *rows);
bool rows_check(const struct rows *rows, struct error *err);

void row_add_number(struct buf *out, int64_t value);
void row_add_bytes(struct buf *out, const void *data, size_t size);
void row_add_text(struct buf *out, const char *text); // NULL is as "".

typedef VEC(int64_t) number_list;

static inline void number_list_deinit(number_list *list)
{
	vec_free(list);
}

// The caller frees these.
NEVER_NULL char *sql_set(number_list *numbers); // "(1,2)". It sorts the list, which is not empty.
NEVER_NULL char *sql_string(const char *text); // An expression that is made of its bytes in hex.
