// A kind of server that takes profiles: how they are encoded for it, and what its answers mean.
#pragma once

#include "agent/export/backend.h"
#include "agent/export/spool.h"
#include "profile/profile.h"

typedef bool encode_function(const struct profile *profile, struct buf *out, struct error *err);

typedef VEC(struct buf) body_list;

void body_list_deinit(body_list *bodies);

struct exchange {
	const struct client *client;
	const struct client_reply *reply;
	struct buf said; // From the judge: what went wrong, where the reply would not show it.
};

struct receiver {
	const char *name; // Of its folder in the spool and in metrics, so it must never change.
	const char *title; // In messages, after "the".
	const char *path, *content_type;
	const char *header; // One more, or NULL.
	bool oldest_first;
	// It has one of these. The first is for whole snapshots, copies among them. The second
	// appends any number of requests, and gets no copies: their samples would count twice.
	encode_function *encode;
	bool (*split)(const struct profile *profile, const struct backend *backend,
		      body_list *bodies, struct error *err);
	// If set, a body is several that are sent separately. This gives the size of the first.
	size_t (*first_call)(const uint8_t *body, size_t size);
	enum verdict (*judge)(struct exchange *exchange);
};

extern const struct receiver collector_receiver, pyroscope_receiver, parca_receiver,
	otlp_profiles_receiver, otlp_metrics_receiver;

// What HTTP alone says, for a server that has no rules of its own.
enum verdict receiver_judge_status(struct exchange *exchange);
bool receiver_reply_mentions(const struct client_reply *reply, const char *word);
