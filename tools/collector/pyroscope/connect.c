#include "tools/collector/pyroscope/connect.h"

#include <errno.h>

#include "base/text.h"
#include "base/units.h"
#include "profile/gzip.h"
#include "tools/collector/json.h"
#include "tools/collector/pyroscope/proto_json.h"

#define PROTO_TYPE "application/proto"

static bool has_type(const struct server_request *request, const char *type)
{
	const char *given = request->head.content_type;
	return given && strncasecmp(given, type, strlen(type)) == 0;
}

bool connect_body(const struct server_request *request, size_t limit, struct buf *out,
		  struct error *err)
{
	const struct buf *body = &request->body;
	const char *coding = request->head.content_encoding;
	if (!coding || !*coding || !body->size || strcasecmp(coding, "identity") == 0) {
		buf_append(out, body->data, body->size);
		return true;
	}
	if (strcasecmp(coding, "gzip") != 0)
		return error_set(err, EINVAL, "Content-Encoding is \"%.32s\"; only gzip is read",
				 coding);
	if (gzip_expand(body->data, body->size, limit, out, err))
		return true;
	err->code = err->code == EFBIG ? EFBIG : EINVAL;
	return error_wrap(err, "the body");
}

void *connect_read(const struct server_request *request, const ProtobufCMessageDescriptor *type,
		   size_t limit, struct message_store *store, struct error *err)
{
	SCOPED(buf_deinit) struct buf body = { 0 };
	bool json = has_type(request, JSON_TYPE);
	if (!json && !has_type(request, PROTO_TYPE)) {
		error_format(err, EINVAL, "Content-Type must be " PROTO_TYPE " or " JSON_TYPE);
		return NULL;
	}
	if (!connect_body(request, limit, &body, err))
		return NULL;
	if (json)
		return proto_json_read(store, type, &body, err);
	store->limit = 2 * limit;
	void *message = message_unpack(store, type, (uint8_t *)buf_text(&body), body.size);
	if (store->full)
		error_format(err, EFBIG, "the message needs more than the limit of %s of memory",
			     units_size((int64_t)store->limit).text);
	else if (!message)
		error_format(err, EINVAL, "the body is not this call's protobuf message");
	return message;
}

bool connect_write(const struct server_request *request, const void *message,
		   struct server_reply *reply, struct error *err)
{
	bool json = has_type(request, JSON_TYPE);
	reply->content_type = json ? JSON_TYPE : PROTO_TYPE;
	if (!json)
		return !message || message_pack(message, &reply->body, err);
	if (message)
		proto_json_write(message, &reply->body);
	else
		buf_puts(&reply->body, "{}");
	return true;
}

void connect_finish(struct server_reply *reply)
{
	if (reply->status < 400)
		return;
	// Connect's code for what is too large is one that clients retry.
	const char *code = reply->status < 500	  ? "invalid_argument"
			   : reply->status == 501 ? "unimplemented"
			   : reply->status == 503 ? "unavailable"
						  : "internal";
	reply->status = reply->status < 500 ? 400 : reply->status;
	SCOPED(mem_release) char *line = mem_string(buf_text(&reply->body));
	reply->content_type = JSON_TYPE;
	reply->body.size = 0;
	buf_puts(&reply->body, "{");
	json_text(&reply->body, "code", code);
	json_text(&reply->body, "message", text_trim(line));
	buf_puts(&reply->body, "}\n");
}
