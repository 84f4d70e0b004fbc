// From the bytes of pprofs or of folded text to stored snapshots, and the reply to their request.
#pragma once

#include "profile/adopt.h"
#include "tools/collector/collector.h"

#define INTAKE_MAX_BODY (32 * MIB)
#define INTAKE_MAX_PLAIN (64 * MIB) // Of a body, and of all its profiles, once decompressed.

struct intake;

// For a handler, whose reply then waits for the store. `connect` gives it that protocol's form.
NEVER_NULL struct intake *intake_begin(struct collector *collector,
				       const struct server_request *request,
				       struct server_reply *reply, bool connect);

// No bytes at all is no error. err->code is EBADMSG if the fault is this profile's alone.
// `process`, unless NULL, is what ran the functions of folded text that has no header.
bool intake_add(struct intake *intake, const uint8_t *data, size_t size, const char *process,
		struct adoption *how, struct error *err);

// Gives up the intake, the request and the reply. `err` is NULL, or why the request fails: EINVAL
// is 400, EFBIG 413, EBADMSG 422 and any other 503.
void intake_end(struct intake *intake, const struct error *err);
