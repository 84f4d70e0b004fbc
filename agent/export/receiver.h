// A kind of server that takes profiles: how they are encoded for it, and what its answers mean.
#pragma once

#include "agent/export/spool.h"
#include "net/client.h"
#include "profile/profile.h"

typedef bool encode_function(const struct profile *profile, struct buf *out, struct error *err);

struct receiver {
	const char *name; // Of its folder in the spool and in metrics, so it must never change.
	const char *path, *content_type;
	encode_function *encode;
	enum verdict (*judge)(const struct client_reply *reply);
};

extern const struct receiver collector_receiver;
