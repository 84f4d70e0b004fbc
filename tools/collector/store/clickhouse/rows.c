#include "tools/collector/store/clickhouse/rows.h"

#include <endian.h>
#include <errno.h>
#include <inttypes.h>

#include "base/text.h"

void rows_deinit(struct rows *rows)
{
	buf_deinit(&rows->bytes);
	rows->at = (struct cursor){ 0 };
}

int64_t rows_number(struct rows *rows)
{
	return (int64_t)le64toh(cursor_u64(&rows->at));
}

const void *rows_bytes(struct rows *rows, size_t *size)
{
	uint64_t length = 0;
	uint8_t byte = 0x80;
	for (int shift = 0; byte & 0x80 && shift < 64; shift += 7) {
		byte = cursor_u8(&rows->at);
		length |= (uint64_t)(byte & 0x7f) << shift;
	}
	const uint8_t *data = cursor_take(&rows->at, length, 1);
	*size = rows->at.overrun ? 0 : length;
	return *size ? (const void *)data : "";
}

// It moves back over its length, which takes at least a byte.
const char *rows_text(struct rows *rows)
{
	size_t size;
	const void *data = rows_bytes(rows, &size);
	if (!size)
		return "";
	char *text = (char *)rows->bytes.data + rows->at.pos - size - 1;
	memmove(text, data, size);
	text[size] = 0;
	return text;
}

bool rows_check(const struct rows *rows, struct error *err)
{
	return !rows->at.overrun || error_set(err, EIO, "ClickHouse's reply ends within a row");
}

void row_add_number(struct buf *out, int64_t value)
{
	uint64_t little = htole64((uint64_t)value);
	buf_append(out, &little, sizeof(little));
}

void row_add_bytes(struct buf *out, const void *data, size_t size)
{
	size_t left = size;
	do {
		uint8_t byte = (left & 0x7f) | (left > 0x7f ? 0x80 : 0);
		buf_append(out, &byte, 1);
	} while (left >>= 7);
	if (size)
		buf_append(out, data, size);
}

void row_add_text(struct buf *out, const char *text)
{
	row_add_bytes(out, text, text ? strlen(text) : 0);
}

static int compare_numbers(const void *a, const void *b)
{
	return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

char *sql_set(number_list *numbers)
{
	struct buf out = { 0 };
	vec_sort(numbers, compare_numbers);
	for (size_t i = 0; i < numbers->count; i++)
		if (!i || numbers->items[i] != numbers->items[i - 1])
			buf_printf(&out, "%c%" PRId64, i ? ',' : '(', numbers->items[i]);
	buf_puts(&out, ")");
	return buf_text(&out);
}

char *sql_string(const char *text)
{
	struct buf out = { 0 };
	buf_puts(&out, "unhex('");
	text_append_hex(&out, (const uint8_t *)text, strlen(text));
	buf_puts(&out, "')");
	return buf_text(&out);
}
