// Parca's WriteRaw call, over gRPC-Web: it needs no HTTP/2, and so passes any proxy.
#include <ctype.h>
#include <endian.h>

#include "agent/export/batches.h"
#include "base/cursor.h"
#include "base/text.h"
#include "parca.pb-c.h"
#include "profile/message.h"

#define CREATE(arena, type) message_create(arena, &parca__##type##__descriptor)
#define FRAME_HEAD_BYTES 5 // A byte of flags, and the size, big-endian.
#define FRAME_OF_TRAILERS 0x80

enum grpc_status {
	GRPC_OK = 0,
	GRPC_INVALID_ARGUMENT = 3,
	GRPC_PERMISSION_DENIED = 7,
	GRPC_RESOURCE_EXHAUSTED = 8,
	GRPC_UNIMPLEMENTED = 12,
	GRPC_UNAVAILABLE = 14,
	GRPC_UNAUTHENTICATED = 16,
};

static Parca__Series *make_series(const struct batch_series *from, struct arena *arena)
{
	Parca__Series *series = CREATE(arena, series);
	series->labels = CREATE(arena, label_set);
	message_reserve(arena, series->labels, labels, from->label_count);
	for (size_t i = 0; i < from->label_count; i++) {
		Parca__Label *label = CREATE(arena, label);
		label->name = (char *)from->labels[i].name;
		label->value = (char *)from->labels[i].value;
		message_add(series->labels, labels, label);
	}
	Parca__Sample *sample = CREATE(arena, sample);
	sample->profile = (ProtobufCBinaryData){ from->size, (uint8_t *)from->pprof };
	message_reserve(arena, series, samples, 1);
	message_add(series, samples, sample);
	return series;
}

static bool pack(const struct batch_series *series, size_t count, struct arena *arena,
		 struct buf *out, struct error *err)
{
	Parca__Request *request = CREATE(arena, request);
	request->normalized = true;
	message_reserve(arena, request, series, count);
	for (size_t i = 0; i < count; i++)
		message_add(request, series, make_series(&series[i], arena));
	uint8_t head[FRAME_HEAD_BYTES] = { 0 };
	uint32_t size = htobe32((uint32_t)parca__request__get_packed_size(request));
	memcpy(head + 1, &size, sizeof(size));
	buf_append(out, head, sizeof(head));
	return message_pack(request, out, err);
}

static bool split(const struct profile *profile, const struct backend *backend, body_list *bodies,
		  struct error *err)
{
	// As Parca's own agent has them, so that saved queries and the page's presets work.
	static const struct batch_name names[] = {
		{ "process", "comm" },
		{ "thread", "thread_name" },
		{ "tid", "thread_id" },
		{ "image", "container_image" },
		{ NULL },
	};
	static const struct batch_default defaults[] = { { "node", "host" }, { NULL } };
	static const struct batch_dialect dialect = { "parca_agent", names, defaults,
						      PROFILE_MAX_LABELS, .pack = pack };
	return batches_encode(profile, backend, &dialect, bodies, err);
}

// Appends the trailers that end the body, each after a line end.
static void append_trailers(const struct buf *body, struct buf *out)
{
	for (struct cursor c = cursor_over(body->data, body->size); cursor_left(&c);) {
		uint8_t flags = cursor_u8(&c);
		uint32_t size = be32toh(cursor_u32(&c));
		const uint8_t *data = cursor_take(&c, size, 1);
		if (!c.overrun && flags == FRAME_OF_TRAILERS) {
			buf_puts(out, "\r\n");
			buf_append(out, data, size);
		}
	}
}

// It runs to the end of its line. A reply with no message has its trailers among the headers.
static const char *find_field(const struct exchange *exchange, const char *trailers,
			      const char *name)
{
	SCOPED(mem_release) char *start = mem_printf("\n%s:", name);
	const char *found = strcasestr(trailers, start);
	found = found ? found + strlen(start) : client_header(exchange->client, name);
	return found + strspn(found, " ");
}

static void append_unescaped(struct buf *out, const char *text)
{
	for (; *text && *text != '\r' && *text != '\n'; text++) {
		char byte = *text;
		if (byte == '%' && isxdigit((unsigned char)text[1]) &&
		    isxdigit((unsigned char)text[2])) {
			byte = (char)strtol((char[]){ text[1], text[2], 0 }, NULL, 16);
			text += 2;
		}
		buf_append(out, &byte, 1);
	}
}

static enum verdict judge(struct exchange *exchange)
{
	if (exchange->reply->status / 100 != 2)
		return receiver_judge_status(exchange);
	SCOPED(buf_deinit) struct buf trailers = { 0 };
	append_trailers(&exchange->reply->body, &trailers);
	const char *field = find_field(exchange, buf_text(&trailers), "grpc-status");
	if (!isdigit((unsigned char)*field))
		return VERDICT_UNAVAILABLE;
	long status = strtol(field, NULL, 10);
	if (status == GRPC_OK)
		return VERDICT_DELIVERED;
	buf_printf(&exchange->said, "gRPC status %ld: ", status);
	append_unescaped(&exchange->said,
			 find_field(exchange, buf_text(&trailers), "grpc-message"));
	switch (status) {
	case GRPC_INVALID_ARGUMENT:
		return VERDICT_REFUSED;
	case GRPC_RESOURCE_EXHAUSTED:
		return strstr(buf_text(&exchange->said), "larger than max") ? VERDICT_REFUSED
									    : VERDICT_UNAVAILABLE;
	case GRPC_PERMISSION_DENIED:
	case GRPC_UNIMPLEMENTED:
	case GRPC_UNAVAILABLE:
	case GRPC_UNAUTHENTICATED:
		return VERDICT_UNAVAILABLE;
	default:
		return VERDICT_FAILED;
	}
}

const struct receiver parca_receiver = {
	.name = "parca",
	.title = "Parca server",
	.path = "/parca.profilestore.v1alpha1.ProfileStoreService/WriteRaw",
	.content_type = "application/grpc-web+proto",
	.header = "X-Grpc-Web: 1",
	.split = split,
	.judge = judge,
};
