// A perf map has a line for each piece of code: "START SIZE NAME", with the numbers in hexadecimal.
#include "base/cursor.h"
#include "base/text.h"
#include "runtimes/jit/formats.h"

#define MAX_LINE 4096 // The rest of a longer one is passed over.

struct entry {
	uint64_t start, size;
	struct cursor name;
};

static int peek(const struct cursor *c)
{
	return cursor_left(c) ? c->data[c->pos] : -1;
}

static bool skip_text(struct cursor *c, const char *text)
{
	size_t size = strlen(text);
	bool has = cursor_left(c) >= size && memcmp(c->data + c->pos, text, size) == 0;
	c->pos += has ? size : 0;
	return has;
}

static bool skip_blanks(struct cursor *c)
{
	size_t before = c->pos;
	while (peek(c) == ' ' || peek(c) == '\t' || peek(c) == '\r')
		c->pos++;
	return c->pos > before;
}

static int digit_value(int byte)
{
	int letter = byte | 0x20;
	return byte >= '0' && byte <= '9'	? byte - '0'
	       : letter >= 'a' && letter <= 'f' ? letter - 'a' + 10
						: -1;
}

// A number, and the blanks that must follow it.
static bool read_number(struct cursor *c, uint64_t *value)
{
	if (!skip_text(c, "0x"))
		skip_text(c, "0X");
	size_t first = c->pos;
	*value = 0;
	for (int digit; (digit = digit_value(peek(c))) >= 0 && !(*value >> 60); c->pos++)
		*value = *value << 4 | (unsigned)digit;
	return c->pos > first && skip_blanks(c);
}

static bool parse_line(struct cursor line, struct entry *entry)
{
	skip_text(&line, TEXT_BOM);
	skip_blanks(&line);
	if (!read_number(&line, &entry->start) || !read_number(&line, &entry->size))
		return false;
	entry->name = cursor_over(line.data + line.pos, cursor_left(&line));
	return entry->name.size;
}

static void enter_line(struct reader *reader, struct cursor line, uint64_t offset)
{
	struct entry entry;
	if (parse_line(line, &entry)) {
		reader_enter(reader, entry.start, entry.size, offset,
			     reader_check(line.data, line.size));
		return;
	}
	skip_blanks(&line);
	reader->reading->damaged += cursor_left(&line) > 0;
}

// The line at the start of `bytes`, or as much as counts. False if it is not finished.
static bool find_line(const uint8_t *bytes, size_t size, struct cursor *line)
{
	const uint8_t *end = memchr(bytes, '\n', MIN(size, MAX_LINE));
	*line = cursor_over(bytes, end ? (size_t)(end - bytes) : MAX_LINE);
	return end || size >= MAX_LINE;
}

bool perf_map_advance(struct reader *reader)
{
	struct progress *progress = &reader->progress;
	uint64_t end = paged_file_end(&reader->file);
	size_t size = MIN(end - MIN(progress->position, end), PAGES_BYTES), at = 0;
	const uint8_t *bytes = reader_bytes_at(reader, progress->position, size);
	if (size && !bytes)
		return false;
	for (struct cursor line; at < size && find_line(bytes + at, size - at, &line);) {
		if (!progress->skipping)
			enter_line(reader, line, progress->position + at);
		progress->skipping = line.size == MAX_LINE;
		at += line.size + !progress->skipping;
	}
	progress->caught_up = progress->position + size >= end;
	progress->position += at;
	reader->allowance -= (int64_t)at;
	return !progress->caught_up;
}

bool perf_map_describe(struct reader *reader, const struct piece *piece, struct jit_name *name)
{
	uint64_t end = paged_file_end(&reader->file);
	size_t size = MIN(end - MIN(piece->offset, end), MAX_LINE);
	const uint8_t *bytes = reader_bytes_at(reader, piece->offset, size);
	struct cursor line;
	struct entry entry;
	if (!bytes)
		return false;
	if (!find_line(bytes, size, &line))
		line.size = 0;
	if (!reader_verify(reader, piece, reader_check(line.data, line.size)) ||
	    !parse_line(line, &entry))
		return false;
	jit_name_parse((const char *)entry.name.data, entry.name.size, name);
	return true;
}
