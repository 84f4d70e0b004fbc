#include <curl/curl.h>
#include <errno.h>
#include <jansson.h>

#include "base/text.h"
#include "net/client.h"

#define MAX_EXCERPT 300

void client_reply_deinit(struct client_reply *reply)
{
	buf_deinit(&reply->body);
	*reply = (struct client_reply){ 0 };
}

int64_t client_parse_retry_after(const char *value, int64_t now)
{
	int64_t seconds;
	if (value[strspn(value, "0123456789")] == 0)
		seconds = strtoll(value, NULL, 10);
	else
		seconds = MAX(curl_getdate(value, NULL), 0) - now / SECOND;
	return MIN(MAX(seconds, 0), DAY / SECOND) * SECOND;
}

// The "error" or "message" of a JSON object, or else the start of a body that is not a web page.
static void append_excerpt(struct buf *out, const struct client_reply *reply)
{
	const char *text = (const char *)reply->body.data;
	size_t size = reply->body.size;
	if (!size || text_starts_with(reply->content_type, "text/html"))
		return;
	json_t *root = size <= 64 * KIB ? json_loadb(text, size, 0, NULL) : NULL;
	const char *message = json_string_value(json_object_get(root, "error"));
	if (!message)
		message = json_string_value(json_object_get(root, "message"));
	if (message) {
		text = message;
		size = strlen(message);
	}
	text_append_clean(out, text, MIN(size, MAX_EXCERPT));
	json_decref(root);
}

bool client_reply_check(const struct client *client, const struct client_reply *reply,
			struct error *err)
{
	if (reply->status / 100 == 2)
		return true;
	SCOPED(buf_deinit) struct buf excerpt = { 0 };
	if (reply->status / 100 == 3)
		buf_puts(&excerpt, "redirects are not followed, so give the final URL");
	else
		append_excerpt(&excerpt, reply);
	const char *said = text_trim(buf_text(&excerpt));
	return error_set(err, reply->status == 401 || reply->status == 403 ? EACCES : EPROTO,
			 "%s answered %d%s%s", client_name(client), reply->status,
			 *said ? ": " : "", said);
}
