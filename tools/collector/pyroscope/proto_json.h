// Protobuf's JSON form, for the kinds of field that Pyroscope's messages have.
#pragma once

#include "profile/message.h"

#define PROTO_JSON_MAX_BYTES (4 * MIB)

// The message lives in the store. Unknown members are passed over. NULL means *err is set, with
// EINVAL or EFBIG.
void *proto_json_read(struct message_store *store, const ProtobufCMessageDescriptor *type,
		      const struct buf *text, struct error *err);

// Strings, 64-bit integers, doubles and messages only.
void proto_json_write(const ProtobufCMessage *message, struct buf *out);
