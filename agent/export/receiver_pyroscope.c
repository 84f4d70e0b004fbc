// Pyroscope's Push call, in Connect's binary form.
#include <jansson.h>

#include "agent/export/batches.h"
#include "agent/export/shape.h"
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

// The server stores each series by itself, and its error has the id of each that failed. This makes
// a request of those, unless that is all or none.
static void keep_failed_series(struct exchange *exchange)
{
	const struct buf *body = &exchange->reply->body;
	// A reply that was cut short would make some look stored, and is no JSON.
	json_auto_t *root =
		body->size ? json_loadb((const char *)body->data, body->size, 0, NULL) : NULL;
	const char *text = json_string_value(json_object_get(root, "message"));
	SCOPED(message_store_deinit) struct message_store store = { .limit = 128 * MIB };
	Push__Request *request = text ? message_unpack(&store, &push__request__descriptor,
						       exchange->sent->body, exchange->sent->size)
				      : NULL;
	if (!request)
		return;
	size_t sent = request->n_series;
	request->n_series = 0;
	for (size_t i = 0; i < sent; i++) {
		Push__Series *series = request->series[i];
		if (series->n_samples && strstr(text, series->samples[0]->id))
			message_add(request, series, series);
	}
	if (request->n_series && request->n_series < sent)
		message_pack(request, &exchange->rest, &(struct error){ 0 });
}

static enum verdict judge(struct exchange *exchange)
{
	const struct client_reply *reply = exchange->reply;
	enum verdict verdict = receiver_judge_status(exchange);
	if (reply->status / 100 == 2)
		return verdict;
	// The status is that of the first series to fail. Some limits, such as on the number of
	// series, stop only some requests, so the others must get their turn.
	if (reply->status == 429 || receiver_reply_mentions(reply, "resource_exhausted"))
		verdict = VERDICT_FAILED;
	else if (reply->status == 400 && receiver_reply_mentions(reply, "\"invalid_argument\""))
		verdict = VERDICT_REFUSED;
	keep_failed_series(exchange);
	return verdict == VERDICT_REFUSED && exchange->rest.size ? VERDICT_PARTLY_REFUSED : verdict;
}

const struct receiver pyroscope_receiver = {
	.name = "pyroscope",
	.title = "Pyroscope server",
	.path = "/push.v1.PusherService/Push",
	.content_type = "application/proto",
	.header = "Connect-Protocol-Version: 1",
	.split = split,
	.judge = judge,
};
