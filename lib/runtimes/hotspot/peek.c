#include "runtimes/hotspot/peek.h"

#include <string.h>

void peek_begin(struct peek *peek)
{
	peek->failed = false;
	memset(peek->tags, 0, sizeof(peek->tags));
}

static bool read_directly(struct peek *peek, uint64_t address, void *out, size_t size)
{
	if (!peek->failed) {
		ssize_t got = address > INT64_MAX ? -1 : pread(peek->fd, out, size, (off_t)address);
		peek->ended |= got == 0;
		peek->failed = got != (ssize_t)size;
	}
	if (peek->failed)
		memset(out, 0, size);
	return !peek->failed;
}

void peek_bytes(struct peek *peek, uint64_t address, void *out, size_t size)
{
	if (size > PEEK_LINE) {
		read_directly(peek, address, out, size);
		return;
	}
	for (size_t done = 0, part; done < size; done += part) {
		size_t within = (address + done) % PEEK_LINE;
		uint64_t start = address + done - within;
		size_t slot = start / PEEK_LINE % PEEK_LINES;
		if (peek->tags[slot] != start + 1)
			peek->tags[slot] = read_directly(peek, start, peek->lines[slot], PEEK_LINE)
						   ? start + 1
						   : 0;
		part = MIN(size - done, PEEK_LINE - within);
		memcpy((uint8_t *)out + done, peek->lines[slot] + within, part);
	}
}

void peek_range(struct peek *peek, uint64_t start, uint64_t end, size_t limit, struct buf *out)
{
	peek->failed |= end - start > limit;
	if (peek->failed)
		return;
	peek_bytes(peek, start, buf_reserve(out, end - start), end - start);
	out->size += end - start;
}

void peek_text(struct peek *peek, uint64_t address, char *out, size_t capacity)
{
	size_t length = 0;
	while (length + 1 < capacity &&
	       (out[length] = (char)peek_number(peek, address + length, 1)))
		length++;
	out[length] = 0;
}

uint64_t peek_number(struct peek *peek, uint64_t address, size_t size)
{
	uint64_t value = 0;
	peek_bytes(peek, address, &value, size);
	return value;
}

struct seal peek_seal(struct peek *peek, uint64_t address, uint64_t mask)
{
	return (struct seal){ address, mask, peek_u64(peek, address) & mask };
}

bool peek_seals_hold(struct peek *peek, const struct seal seals[PEEK_MAX_SEALS])
{
	for (const struct seal *seal = seals; seal < seals + PEEK_MAX_SEALS && seal->mask; seal++)
		if ((peek_u64(peek, seal->address) & seal->mask) != seal->value)
			return false;
	return !peek->failed;
}
