// What stands before each message of a context: see proto/context.proto.
#pragma once

#include <stdint.h>

#define CONTEXT_MAGIC "PSNAPCTX"
#define CONTEXT_VERSION 1

struct context_frame {
	char magic[8];
	uint32_t version, size;
};
