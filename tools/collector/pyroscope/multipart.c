#include "tools/collector/pyroscope/multipart.h"

#include <errno.h>
#include <string.h>

#define FORM_TYPE "multipart/form-data"
#define MAX_BOUNDARY 70
#define MAX_HEAD (4 * KIB)
#define MAX_PARTS 16

bool multipart_recognize(const char *content_type)
{
	return content_type && strncasecmp(content_type, FORM_TYPE, strlen(FORM_TYPE)) == 0;
}

// The value in "; key=value" or "; key="value"", which the caller frees; or NULL.
static char *parameter(const char *header, const char *key)
{
	size_t length = strlen(key);
	for (const char *at = header; (at = strchr(at, ';'));) {
		at += 1 + strspn(at + 1, " \t");
		if (strncasecmp(at, key, length) != 0 || at[length] != '=')
			continue;
		at += length + 1;
		bool quoted = *at == '"';
		at += quoted;
		return mem_printf("%.*s", (int)strcspn(at, quoted ? "\"" : "; \t\r"), at);
	}
	return NULL;
}

static const uint8_t *find(const uint8_t *from, const uint8_t *end, const char *text)
{
	return memmem(from, (size_t)(end - from), text, strlen(text));
}

static bool is_named(const uint8_t *head, const uint8_t *end, const char *name)
{
	SCOPED(mem_release) char *text = mem_printf("%.*s", (int)(end - head), (const char *)head);
	const char *line = strcasestr(text, "\nContent-Disposition:");
	SCOPED(mem_release) char *own = line ? parameter(line, "name") : NULL;
	return own && strcmp(own, name) == 0;
}

bool multipart_find(const char *content_type, const struct buf *body, const char *name,
		    struct multipart_part *part, struct error *err)
{
	*part = (struct multipart_part){ 0 };
	SCOPED(mem_release) char *boundary = parameter(content_type, "boundary");
	if (!boundary || !*boundary || strlen(boundary) > MAX_BOUNDARY)
		return error_set(err, EINVAL, "Content-Type needs a boundary of 1 to %d characters",
				 MAX_BOUNDARY);
	if (!body->size)
		return error_set(err, EINVAL, "the form is empty");
	SCOPED(mem_release) char *line = mem_printf("\r\n--%s", boundary);
	// The first boundary may be the body's first line.
	const uint8_t *end = body->data + body->size, *at = find(body->data, end, line + 2);
	for (int parts = 0; at && parts <= MAX_PARTS; parts++) {
		at += strlen(line + 2);
		if (end - at >= 2 && memcmp(at, "--", 2) == 0)
			return true;
		const uint8_t *blank = find(at, at + MIN((size_t)(end - at), MAX_HEAD), "\r\n\r\n");
		const uint8_t *next = blank ? find(blank + 2, end, line) : NULL;
		if (next && !part->data && is_named(at, blank, name))
			*part = (struct multipart_part){ blank + 4,
							 (size_t)MAX(next - blank - 4, 0) };
		at = next ? next + 2 : NULL;
	}
	return at ? error_set(err, EINVAL, "the form has more than %d parts", MAX_PARTS)
		  : error_set(err, EINVAL, "the form is cut short, or lacks its boundary");
}
