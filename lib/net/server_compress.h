// Compression of replies. For server_exchange.c.
#pragma once

#include "net/server.h"

// Gzips a large reply of JSON, text or protobuf, if the Accept-Encoding header, which may be NULL,
// allows it.
void server_compress(struct server_reply *reply, const char *accepted);
