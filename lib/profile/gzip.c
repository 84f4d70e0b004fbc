#include "profile/gzip.h"

#include <errno.h>
#include <limits.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/units.h"

#define GZIP_WINDOW (MAX_WBITS + 16)
#define CHUNK (256 * KIB)

static int step(z_stream *stream, int (*run)(z_stream *, int), int flush, struct buf *out)
{
	stream->next_out = buf_reserve(out, CHUNK);
	stream->avail_out = CHUNK;
	int result = run(stream, flush);
	out->size += CHUNK - stream->avail_out;
	return result;
}

void gzip_compress(const uint8_t *data, size_t size, struct buf *out)
{
	z_stream stream = { .next_in = data, .avail_in = (uInt)size };
	// It fails only for want of memory.
	if (deflateInit2(&stream, 4, Z_DEFLATED, GZIP_WINDOW, 8, Z_DEFAULT_STRATEGY) != Z_OK)
		abort();
	while (step(&stream, deflate, Z_FINISH, out) == Z_OK)
		continue;
	deflateEnd(&stream);
}

bool gzip_expand(const uint8_t *data, size_t size, size_t limit, struct buf *out, struct error *err)
{
	z_stream stream = { .next_in = data, .avail_in = (uInt)MIN(size, UINT_MAX) };
	if (inflateInit2(&stream, GZIP_WINDOW) != Z_OK)
		abort();
	size_t start = out->size, checked = start;
	int result = Z_OK;
	while (result == Z_OK && out->size - start <= limit) {
		result = step(&stream, inflate, Z_NO_FLUSH, out);
		if (result != Z_STREAM_END)
			continue;
		checked = out->size;
		// Tapes and tar pad with zeros.
		for (; stream.avail_in && !*stream.next_in; stream.avail_in--)
			stream.next_in++;
		if (stream.avail_in)
			result = inflateReset(&stream);
	}
	size_t offset = (size_t)(stream.next_in - data);
	const char *reason = stream.msg ? stream.msg : "unknown cause";
	inflateEnd(&stream);
	if (out->size - start > limit)
		return error_set(err, EFBIG, "it decompresses to more than the limit of %s",
				 units_size((int64_t)limit).text);
	if (result == Z_BUF_ERROR)
		return error_set(err, EBADMSG, "the gzip stream is cut short at offset %zu",
				 offset);
	if (result == Z_STREAM_END)
		return true;
	out->size = checked;
	return error_set(err, EBADMSG, "the gzip stream is damaged before offset %zu: %s", offset,
			 reason);
}
