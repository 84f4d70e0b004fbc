// Unary calls of the Connect protocol: a bare message in a POST, as protobuf or JSON.
#pragma once

#include "net/server.h"
#include "profile/message.h"

// Appends the body, less any Content-Encoding. Fails with EINVAL, or with EFBIG past `limit`.
bool connect_body(const struct server_request *request, size_t limit, struct buf *out,
		  struct error *err);

// The request's message, which lives in the store. NULL means *err is set, as above.
void *connect_read(const struct server_request *request, const ProtobufCMessageDescriptor *type,
		   size_t limit, struct message_store *store, struct error *err);

// Makes the reply, in the request's form. NULL is an empty message.
bool connect_write(const struct server_request *request, const void *message,
		   struct server_reply *reply, struct error *err);

// If the reply is a failure in a line of text, turns it into Connect's form.
void connect_finish(struct server_reply *reply);
