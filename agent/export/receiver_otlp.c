// OTLP/HTTP, in its binary form: a receiver of profiles, and one of metrics.
#include "agent/export/receiver.h"
#include "agent/export/shape.h"
#include "base/log.h"
#include "base/text.h"
#include "otlp_reply.pb-c.h"
#include "profile/backend_writers.h"
#include "profile/gzip.h"
#include "profile/message.h"

#define PROTOBUF "application/x-protobuf"
#define GZIPPED "Content-Encoding: gzip"
#define MAX_TEXT_BYTES 300

static void offer(struct splitter *part, struct buf *plain, body_list *bodies)
{
	if (splitter_accept(part, plain->size)) {
		struct buf body = { 0 };
		gzip_compress(plain->data, plain->size, &body);
		vec_push(bodies, body);
	}
	plain->size = 0;
}

static bool split_profiles(const struct profile *profile, const struct backend *backend,
			   body_list *bodies, struct error *err)
{
	SCOPED(profile_release) struct profile *shaped = shape_samples(profile, backend, 0);
	SCOPED(buf_deinit) struct buf plain = { 0 };
	struct splitter part = splitter_over(0, shaped->samples.count, backend->request_size);
	for (; part.count; offer(&part, &plain, bodies)) {
		SCOPED(profile_release) struct profile *some = shape_part(shaped, &part);
		if (!otlp_write_upload(some, backend->version, &plain, err))
			return false;
	}
	return true;
}

static bool split_metrics(const struct profile *profile, const struct backend *backend,
			  body_list *bodies, struct error *err)
{
	size_t count = 0;
	vec_each(series, &profile->series)
		count += series->points.count;
	SCOPED(buf_deinit) struct buf plain = { 0 };
	struct splitter part = splitter_over(0, count, backend->request_size);
	for (; part.count; offer(&part, &plain, bodies)) {
		SCOPED(profile_release)
		struct profile *some = shape_readings(profile, backend, &part);
		if (!otlp_write_metrics(some, &plain, err))
			return false;
	}
	return true;
}

// NULL if the reply holds no such message.
static void *unpack(const struct client_reply *reply, struct message_store *store,
		    const ProtobufCMessageDescriptor *type)
{
	store->limit = 8 * MIB;
	return reply->body.size && strstr(reply->content_type, "protobuf")
		       ? message_unpack(store, type, reply->body.data, reply->body.size)
		       : NULL;
}

static void append_text(struct buf *out, ProtobufCBinaryData text)
{
	if (text.len)
		text_append_clean(out, (const char *)text.data, MIN(text.len, MAX_TEXT_BYTES));
}

static enum verdict judge_success(struct exchange *exchange)
{
	if (text_starts_with(exchange->reply->content_type, "text/html"))
		return VERDICT_UNAVAILABLE;
	SCOPED(message_store_deinit) struct message_store store = { 0 };
	const OtlpReply__Success *success =
		unpack(exchange->reply, &store, &otlp_reply__success__descriptor);
	if (!success || !success->partial)
		return VERDICT_DELIVERED;
	if (success->partial->rejected > 0)
		buf_printf(&exchange->said,
			   "%lld rejected: ", (long long)success->partial->rejected);
	append_text(&exchange->said, success->partial->text);
	if (success->partial->rejected > 0)
		return VERDICT_PARTLY_REFUSED;
	if (exchange->said.size)
		log_every(10 * MINUTE, LOG_LEVEL_WARNING, "%s warns: %s",
			  client_name(exchange->client), buf_text(&exchange->said));
	return VERDICT_DELIVERED;
}

// The protocol forbids a retry after any error but four. We also keep what was turned away at the
// door: it cannot have been stored, and a new token or certificate will let it in.
static enum verdict judge(struct exchange *exchange)
{
	int status = exchange->reply->status;
	if (status / 100 == 2)
		return judge_success(exchange);
	SCOPED(message_store_deinit) struct message_store store = { 0 };
	const OtlpReply__Failure *failure =
		unpack(exchange->reply, &store, &otlp_reply__failure__descriptor);
	if (status == 404)
		buf_puts(&exchange->said, "it does not take this signal (see --otlp-signals)");
	else if (failure)
		append_text(&exchange->said, failure->text);
	bool again = status == 429 || status == 502 || status == 503 || status == 504;
	bool at_door = status == 401 || status == 403 || status == 407 ||
		       (status == 400 && !failure &&
			receiver_judge_status(exchange) == VERDICT_UNAVAILABLE);
	return again || at_door || status < 400 ? VERDICT_UNAVAILABLE : VERDICT_REFUSED;
}

const struct receiver otlp_profiles_receiver = {
	.name = "otlp",
	.title = "OTLP receiver",
	.path = "/v1development/profiles",
	.content_type = PROTOBUF,
	.header = GZIPPED,
	.split = split_profiles,
	.judge = judge,
};

const struct receiver otlp_metrics_receiver = {
	.name = "otlp-metrics",
	.title = "OTLP receiver of metrics",
	.path = "/v1/metrics",
	.content_type = PROTOBUF,
	.header = GZIPPED,
	.oldest_first = true, // Stores of metrics refuse a point that is older than their last.
	.split = split_metrics,
	.judge = judge,
};
