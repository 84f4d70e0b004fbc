#include "agent/export/envelope.h"

#include <endian.h>
#include <errno.h>
#include <stddef.h>
#include <string.h>
#include <xxhash.h>

static const char magic[8] = { 'P', 'S', 'N', 'S', 'P', 'O', 'O', 'L' };

// Little-endian. Every version starts with the first three fields, so that damage can be told from
// a later version.
struct header {
	char magic[8];
	uint64_t checksum; // XXH64, with seed 0, of all the file after it.
	uint32_t version;
	uint32_t body_size;
	uint64_t time;
};

_Static_assert(sizeof(struct header) == ENVELOPE_HEADER_BYTES, "the header has no padding");

static uint64_t checksum(const uint8_t *file, size_t size)
{
	size_t from = offsetof(struct header, version);
	return htole64(XXH64(file + from, size - from, 0));
}

void envelope_seal(struct buf *out, const uint8_t *body, size_t size, int64_t time)
{
	struct header header = { .version = htole32(ENVELOPE_VERSION),
				 .body_size = htole32(size),
				 .time = htole64(time) };
	memcpy(header.magic, magic, sizeof(magic));
	uint8_t *file = buf_reserve(out, sizeof(header) + size);
	buf_append(out, &header, sizeof(header));
	buf_append(out, body, size);
	header.checksum = checksum(file, sizeof(header) + size);
	memcpy(file, &header, sizeof(header));
}

bool envelope_check(const uint8_t *file, size_t size, struct error *err)
{
	struct header header = { 0 };
	if (size < offsetof(struct header, body_size))
		return error_set(err, EBADMSG, "cut short at %zu bytes", size);
	memcpy(&header, file, MIN(size, sizeof(header)));
	if (memcmp(header.magic, magic, sizeof(magic)) != 0)
		return error_set(err, EBADMSG, "not a spool file");
	if (header.checksum != checksum(file, size))
		return error_set(err, EBADMSG, "the checksum does not match");
	if (le32toh(header.version) != ENVELOPE_VERSION)
		return error_set(err, ENOTSUP, "format %u needs a newer agent",
				 le32toh(header.version));
	if (size < sizeof(header) || le32toh(header.body_size) != size - sizeof(header))
		return error_set(err, EBADMSG, "the size does not match");
	return true;
}

int64_t envelope_time(const uint8_t *file)
{
	struct header header;
	memcpy(&header, file, sizeof(header));
	return (int64_t)le64toh(header.time);
}
