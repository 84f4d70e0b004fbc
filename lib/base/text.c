#include "base/text.h"

#include <ctype.h>

#define REPLACEMENT 0xfffd

enum { INVALID = 0, CUT_SHORT = -1 };

// The length of the UTF-8 sequence at text, or one of the values above.
static int decode(const uint8_t *text, size_t size, uint32_t *point)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	*point = text[0];
	if (text[0] < 0x80)
		return 1;
	if (text[0] < 0xc2 || text[0] > 0xf4)
		return INVALID;
	int length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
	*point &= 0x7fU >> length;
	for (int i = 1; i < length; i++) {
		if ((size_t)i == size)
			return CUT_SHORT;
		if ((text[i] & 0xc0) != 0x80)
			return INVALID;
		*point = *point << 6 | (text[i] & 0x3f);
	}
	bool surrogate = *point >= 0xd800 && *point < 0xe000;
	return *point < least[length] || *point > 0x10ffff || surrogate ? INVALID : length;
}

void text_append_code_point(struct buf *out, uint32_t point)
{
	int length = point < 0x80 ? 1 : point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
	uint8_t *to = buf_reserve(out, 4);
	for (int i = length - 1; i > 0; i--, point >>= 6)
		to[i] = 0x80 | (point & 0x3f);
	to[0] = (uint8_t)(length == 1 ? point : point | 0xf00U >> length);
	out->size += (size_t)length;
}

// The last two are the line and paragraph separators, at which some readers split lines.
static bool is_control(uint32_t point)
{
	return point < 0x20 || (point >= 0x7f && point < 0xa0) || point == 0x2028 ||
	       point == 0x2029;
}

bool text_is_clean(const char *text, size_t size)
{
	for (size_t at = 0; at < size;) {
		if (text[at] >= 0x20 && text[at] < 0x7f) {
			at++;
			continue;
		}
		uint32_t point;
		int length = decode((const uint8_t *)text + at, size - at, &point);
		if (length <= 0 || is_control(point))
			return false;
		at += (size_t)length;
	}
	return true;
}

void text_append_clean(struct buf *out, const char *text, size_t size)
{
	for (size_t at = 0; at < size;) {
		uint32_t point;
		int length = decode((const uint8_t *)text + at, size - at, &point);
		if (length == CUT_SHORT && at)
			return;
		text_append_code_point(out, length <= 0		? REPLACEMENT
					    : is_control(point) ? ' '
								: point);
		at += (size_t)MAX(length, 1);
	}
}

void text_append_json(struct buf *out, const char *text)
{
	buf_puts(out, "\"");
	for (size_t at = 0, size = strlen(text); at < size;) {
		uint32_t point;
		int length = decode((const uint8_t *)text + at, size - at, &point);
		if (length <= 0)
			text_append_code_point(out, REPLACEMENT);
		else if (point == '"' || point == '\\')
			buf_printf(out, "\\%c", (char)point);
		else if (is_control(point) || point == '<')
			buf_printf(out, "\\u%04x", point);
		else
			text_append_code_point(out, point);
		at += (size_t)MAX(length, 1);
	}
	buf_puts(out, "\"");
}

void text_append_hex(struct buf *out, const uint8_t *data, size_t size)
{
	for (size_t i = 0; i < size; i++)
		buf_printf(out, "%02x", data[i]);
}

static void append_utf16(struct buf *out, const uint8_t *data, size_t size, bool big)
{
	for (size_t at = 0; at + 1 < size; at += 2) {
		uint32_t point = (uint32_t)data[at + !big] << 8 | data[at + big];
		uint32_t next =
			at + 3 < size ? (uint32_t)data[at + 2 + !big] << 8 | data[at + 2 + big] : 0;
		if ((point & 0xfc00) == 0xd800 && (next & 0xfc00) == 0xdc00) {
			point = 0x10000 + ((point & 0x3ff) << 10 | (next & 0x3ff));
			at += 2;
		}
		text_append_code_point(out, (point & ~0x7ffU) == 0xd800 ? REPLACEMENT : point);
	}
}

void text_append_decoded(struct buf *out, const uint8_t *data, size_t size)
{
	size_t start = out->size;
	bool little = size >= 2 && ((data[0] == 0xff && data[1] == 0xfe) || (data[0] && !data[1]));
	bool big = size >= 2 && ((data[0] == 0xfe && data[1] == 0xff) || (!data[0] && data[1]));
	if (little || big)
		append_utf16(out, data, size, big);
	else
		buf_append(out, data, size);

	char *text = buf_text(out);
	size_t to = start;
	size_t from = start + (text_starts_with(text + start, TEXT_BOM) ? strlen(TEXT_BOM) : 0);
	for (; from < out->size; from++) {
		if (text[from] != '\r')
			text[to++] = text[from];
		else if (text[from + 1] != '\n')
			text[to++] = '\n';
	}
	out->size = to;
}

char *text_trim(char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	size_t length = strlen(text);
	while (length && isspace((unsigned char)text[length - 1]))
		length--;
	text[length] = 0;
	return text;
}
