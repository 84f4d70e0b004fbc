// What handlers do with requests and replies.
#include "net/server.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

const char *server_argument(const struct server_request *request, const char *name)
{
	const char *value = NULL;
	vec_each(argument, &request->arguments)
		if (strcmp(argument->name, name) == 0)
			value = argument->value;
	return value;
}

bool server_request_abandoned(const struct server_request *request)
{
	return poll(&(struct pollfd){ .fd = request->socket, .events = POLLRDHUP }, 1, 0) > 0;
}

void server_reply_header(struct server_reply *reply, const char *name, const char *value)
{
	struct server_pair header = { arena_copy(&reply->texts, name, strlen(name)),
				      arena_copy(&reply->texts, value, strlen(value)) };
	vec_push(&reply->headers, header);
}

void server_reply_line(struct server_reply *reply, int status, const char *fmt, ...)
{
	char line[1024];
	va_list arguments;
	va_start(arguments, fmt);
	vsnprintf(line, sizeof(line), fmt, arguments);
	va_end(arguments);

	reply->status = status;
	reply->content_type = NULL;
	reply->headers.count = 0;
	reply->body.size = 0;
	text_append_clean(&reply->body, line, strlen(line));
	buf_puts(&reply->body, "\n");
	if (status == 429 || status == 503)
		server_reply_header(reply, "Retry-After", status == 429 ? "2" : "5");
}
