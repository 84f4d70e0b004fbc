#include "net/server_compress.h"

#include <limits.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/text.h"

#define LEAST_BYTES (16 * KIB) // Less than this is sent in one round trip anyway.

static bool accepts_gzip(const char *header)
{
	SCOPED(mem_release) char *copy = mem_string(header);
	for (char *rest = copy, *entry; (entry = strsep(&rest, ","));) {
		if (strcasecmp(text_trim(strsep(&entry, ";")), "gzip") != 0)
			continue;
		const char *weight = entry ? strchr(entry, '=') : NULL;
		return !weight || strtod(weight + 1, NULL) > 0;
	}
	return false;
}

static bool shrinks(const char *type)
{
	return !type || text_starts_with(type, "text/") || strstr(type, "json") ||
	       strstr(type, "+xml") || strcmp(type, "application/proto") == 0;
}

void server_compress(struct server_reply *reply, const char *accepted)
{
	size_t size = reply->body.size;
	if (size < LEAST_BYTES || size > UINT_MAX || !shrinks(reply->content_type) || !accepted ||
	    !accepts_gzip(accepted))
		return;
	SCOPED(buf_deinit) struct buf packed = { 0 };
	z_stream stream = { .next_in = reply->body.data,
			    .avail_in = (uInt)size,
			    .next_out = buf_reserve(&packed, size),
			    .avail_out = (uInt)size };
	if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + 16, 8,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		return;
	if (deflate(&stream, Z_FINISH) == Z_STREAM_END) {
		buf_deinit(&reply->body);
		buf_append(&reply->body, packed.data, stream.total_out);
		server_reply_header(reply, "Content-Encoding", "gzip");
		server_reply_header(reply, "Vary", "Accept-Encoding");
	}
	deflateEnd(&stream);
}
