#include "agent/export/receiver.h"

#include "base/text.h"
#include "profile/snapshot.h"

void body_list_deinit(body_list *bodies)
{
	vec_each(body, bodies)
		buf_deinit(body);
	vec_free(bodies);
}

bool receiver_reply_mentions(const struct client_reply *reply, const char *word)
{
	return reply->body.size && memmem(reply->body.data, reply->body.size, word, strlen(word));
}

enum verdict receiver_judge_status(struct exchange *exchange)
{
	const struct client_reply *reply = exchange->reply;
	switch (reply->status) {
	case 200: // A web page comes from a login portal or a default site, not from a receiver.
		return text_starts_with(reply->content_type, "text/html") ? VERDICT_UNAVAILABLE
									  : VERDICT_DELIVERED;
	case 400: // Front ends also say this to plain HTTP on a TLS port, or a missing certificate.
		return receiver_reply_mentions(reply, "HTTPS") ||
				       receiver_reply_mentions(reply, "SSL")
			       ? VERDICT_UNAVAILABLE
			       : VERDICT_REFUSED;
	case 413:
	case 422:
		return VERDICT_REFUSED;
	case 401:
	case 403:
	case 404:
	case 407:
	case 429:
		return VERDICT_UNAVAILABLE;
	default:
		return reply->status / 100 == 2 ? VERDICT_DELIVERED : VERDICT_FAILED;
	}
}

const struct receiver collector_receiver = {
	.name = "collector",
	.title = "collector",
	.path = "/api/v1/snapshots",
	.content_type = SNAPSHOT_CONTENT_TYPE,
	.encode = snapshot_encode,
	.judge = receiver_judge_status,
};
