#include "agent/export/attempt.h"

#include <errno.h>

#include "base/text.h"

static void judge(struct attempt *attempt, const struct receiver *receiver,
		  const struct client *client, const struct client_call *call)
{
	const struct client_reply *reply = &call->reply;
	attempt->retry_after = reply->retry_after;
	// A backend that says too much has still answered, and may count a repeat twice.
	if (!call->answered && !(receiver->split && call->err.code == EFBIG)) {
		bool unsent = call->err.code == ECONNREFUSED || call->err.code == ECANCELED;
		attempt->verdict = unsent ? VERDICT_UNAVAILABLE : VERDICT_FAILED;
		attempt->cause = -call->err.code;
		attempt->why = call->err;
		return;
	}
	struct exchange exchange = { client, reply };
	attempt->verdict = receiver->judge(&exchange);
	attempt->cause = reply->status;
	if (exchange.said.size) {
		SCOPED(buf_deinit) struct buf said = { 0 };
		text_append_clean(&said, (const char *)exchange.said.data, exchange.said.size);
		error_format(&attempt->why, EPROTO, "%s answered %d: %s", client_name(client),
			     reply->status, buf_text(&said));
	} else if (client_reply_check(client, reply, &attempt->why)) {
		error_format(&attempt->why, EPROTO, "%s answered %d, but is no %s",
			     client_name(client), reply->status, receiver->title);
	}
	buf_deinit(&exchange.said);
}

static bool is_to_be_retried(enum verdict verdict)
{
	return verdict == VERDICT_UNAVAILABLE || verdict == VERDICT_FAILED;
}

// The attempt takes the outcome of a call that may be tried again, or failing that of one that was
// refused. Refused ones stay in the rest, so that they are counted once, at the end.
static void send_in_calls(struct attempt *attempt, const struct receiver *receiver,
			  struct client *client, const struct client_request *request)
{
	const struct parcel *parcel = &attempt->parcel;
	struct attempt worst = { .verdict = VERDICT_DELIVERED };
	SCOPED(buf_deinit) struct buf rest = { 0 };
	size_t at = 0;
	while (at < parcel->size && !is_to_be_retried(worst.verdict)) {
		struct client_call calls[CLIENT_MAX_CALLS] = { 0 };
		size_t count = 0;
		for (; count < CLIENT_MAX_CALLS && at < parcel->size;
		     at += calls[count++].body_size) {
			calls[count].body = parcel->body + at;
			calls[count].body_size =
				receiver->first_call(parcel->body + at, parcel->size - at);
		}
		client_send_calls(client, request, calls, count);
		for (size_t i = 0; i < count; i++) {
			struct attempt one = { 0 };
			judge(&one, receiver, client, &calls[i]);
			client_reply_deinit(&calls[i].reply);
			if (one.verdict == VERDICT_DELIVERED)
				continue;
			buf_append(&rest, calls[i].body, calls[i].body_size);
			if (!is_to_be_retried(worst.verdict) ||
			    (is_to_be_retried(one.verdict) && one.retry_after > worst.retry_after))
				worst = one;
		}
	}
	buf_append(&rest, parcel->body + at, parcel->size - at);
	worst.parcel = *parcel;
	if (rest.size < parcel->size && worst.verdict == VERDICT_REFUSED)
		worst.verdict = VERDICT_PARTLY_REFUSED;
	if (rest.size < parcel->size && is_to_be_retried(worst.verdict))
		buf_append(&worst.rest, rest.data, rest.size);
	*attempt = worst;
}

void attempt_send(struct attempt *attempt, const struct receiver *receiver, struct client *client,
		  struct client_request request)
{
	if (receiver->first_call) {
		send_in_calls(attempt, receiver, client, &request);
		return;
	}
	struct client_call call = { 0 };
	request.body = attempt->parcel.body;
	request.body_size = attempt->parcel.size;
	call.answered = client_send(client, &request, &call.reply, &call.err);
	judge(attempt, receiver, client, &call);
	client_reply_deinit(&call.reply);
}
