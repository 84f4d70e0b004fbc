#include "tools/collector/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/text.h"

void json_next(struct buf *out)
{
	if (out->size && out->data[out->size - 1] != '[' && out->data[out->size - 1] != '{')
		buf_puts(out, ",");
}

static void begin_member(struct buf *out, const char *key)
{
	json_next(out);
	text_append_json(out, key);
	buf_puts(out, ":");
}

void json_text(struct buf *out, const char *key, const char *text)
{
	begin_member(out, key);
	text_append_json(out, text);
}

void json_whole(struct buf *out, const char *key, int64_t value)
{
	begin_member(out, key);
	buf_printf(out, "%" PRId64, value);
}

// Writes the number and then a character, so that they end at `end`. Returns where they start.
static char *prepend(char *end, int64_t value, char after)
{
	uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
	*--end = after;
	for (; rest >= 100; rest /= 100) {
		unsigned two = (unsigned)(rest % 100);
		*--end = (char)('0' + two % 10);
		*--end = (char)('0' + two / 10);
	}
	*--end = (char)('0' + rest % 10);
	if (rest >= 10)
		*--end = (char)('0' + rest / 10);
	if (value < 0)
		*--end = '-';
	return end;
}

// There may be a million, so not by printf().
void json_node(struct buf *out, uint32_t depth, uint32_t name, const char *kind, int64_t total,
	       int64_t self)
{
	char text[128], *end = text + sizeof(text);
	char *at = prepend(prepend(end, self, ']'), total, ',');
	*--at = ',';
	*--at = '"';
	for (size_t i = strnlen(kind, 32); i--;)
		*--at = kind[i];
	*--at = '"';
	at = prepend(prepend(at, name, ','), depth, ',');
	*--at = '[';
	if (depth)
		*--at = ',';
	buf_append(out, at, (size_t)(end - at));
}

void json_double(struct buf *out, double value)
{
	char text[32];
	snprintf(text, sizeof(text), "%.15g", value);
	if (strtod(text, NULL) != value)
		snprintf(text, sizeof(text), "%.17g", value);
	buf_puts(out, isfinite(value) ? text : "null");
}

void json_labels(struct buf *out, const struct profile *profile, uint32_t set)
{
	size_t count;
	const struct profile_label *labels = profile_labels(profile, set, &count);
	buf_puts(out, "{");
	for (size_t i = 0; i < count; i++)
		json_text(out, profile_text(profile, labels[i].key),
			  profile_text(profile, labels[i].value));
	buf_puts(out, "}");
}
