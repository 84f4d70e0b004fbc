// Pyroscope's Push call, in Connect's binary form.
#include "agent/export/batches.h"
#include "agent/export/shape.h"
#include "base/cursor.h"
#include "base/hash.h"
#include "base/text.h"
#include "profile/message.h"
#include "push.pb-c.h"

#define CREATE(arena, type) message_create(arena, &push__##type##__descriptor)

static char *make_uuid(struct arena *arena)
{
	static const size_t groups[] = { 4, 2, 2, 2, 6 };
	uint8_t bytes[16];
	random_bytes(bytes, sizeof(bytes));
	bytes[6] = 0x40 | (bytes[6] & 0x0f);
	bytes[8] = 0x80 | (bytes[8] & 0x3f);
	SCOPED(buf_deinit) struct buf text = { 0 };
	for (size_t i = 0, at = 0; i < ARRAY_SIZE(groups); at += groups[i++]) {
		buf_puts(&text, i ? "-" : "");
		text_append_hex(&text, bytes + at, groups[i]);
	}
	return arena_copy(arena, text.data, text.size);
}

static bool pack(const struct batch_series *all, size_t count, struct arena *arena, struct buf *out,
		 struct error *err)
{
	Push__Request *request = CREATE(arena, request);
	message_reserve(arena, request, series, count);
	for (const struct batch_series *from = all; from < all + count; from++) {
		Push__Series *series = CREATE(arena, series);
		message_reserve(arena, series, labels, from->label_count);
		for (size_t i = 0; i < from->label_count; i++) {
			Push__Label *label = CREATE(arena, label);
			label->name = (char *)from->labels[i].name;
			label->value = (char *)from->labels[i].value;
			message_add(series, labels, label);
		}
		Push__Sample *sample = CREATE(arena, sample);
		sample->profile = (ProtobufCBinaryData){ from->size, (uint8_t *)from->pprof };
		sample->id = make_uuid(arena);
		message_reserve(arena, series, samples, 1);
		message_add(series, samples, sample);
		message_add(request, series, series);
	}
	return message_pack(request, out, err);
}

static bool split(const struct profile *profile, const struct backend *backend, body_list *bodies,
		  struct error *err)
{
	static const struct batch_name names[] = { { "service", "service_name" }, { NULL } };
	static const struct batch_default defaults[] = {
		{ "service_name", "process", "unknown_service" },
		{ "__delta__", NULL, "false" }, // It must not subtract one profile from the next.
		{ NULL },
	};
	// It would discard addresses, and with them the frames that have no name.
	static const struct batch_dialect dialect = { "process_cpu",	names,
						      defaults,		.max_labels = 30,
						      SHAPE_ONLY_NAMES, pack };
	return batches_encode(profile, backend, &dialect, bodies, err);
}

// The server stores a request's series one by one, and does not say which of them an error is
// about. So each goes by itself: a field of the request, with its tag, is a request too.
static size_t first_series(const uint8_t *body, size_t size)
{
	struct cursor c = cursor_over(body, size);
	uint64_t length = 0;
	cursor_u8(&c);
	for (unsigned shift = 0, byte = 0x80; byte & 0x80 && shift < 64; shift += 7) {
		byte = cursor_u8(&c);
		length |= (uint64_t)(byte & 0x7f) << shift;
	}
	cursor_take(&c, length, 1);
	return c.pos;
}

static enum verdict judge(struct exchange *exchange)
{
	const struct client_reply *reply = exchange->reply;
	// A limit on the number of series stops only some, so the others must get their turn.
	if (reply->status == 429)
		return VERDICT_FAILED;
	if (reply->status == 400 && receiver_reply_mentions(reply, "\"invalid_argument\""))
		return VERDICT_REFUSED;
	return receiver_judge_status(exchange);
}

const struct receiver pyroscope_receiver = {
	.name = "pyroscope",
	.title = "Pyroscope server",
	.path = "/push.v1.PusherService/Push",
	.content_type = "application/proto",
	.header = "Connect-Protocol-Version: 1",
	.split = split,
	.first_call = first_series,
	.judge = judge,
};
