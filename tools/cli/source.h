// Whom a command asks for a profile: an agent, by its socket or its --listen URL, or a collector.
#pragma once

#include "net/client.h"
#include "tools/cli/flags.h"

#define SOURCE_VARIABLES                                                                    \
	"PERFSNAP_TOKEN_FILE, PERFSNAP_CA_FILE, PERFSNAP_CERT_FILE and PERFSNAP_KEY_FILE\n" \
	"stand in for their flags."

struct source {
	struct option_spec table[4], client_table[CLIENT_OPTION_ROWS];
	const char *socket, *agent, *collector; // As typed, or NULL.
	const char *keep_labels; // The only ones that source_query() need give, or NULL.
	struct client_config config;

	// source_open() sets one.
	struct client *client;
	char *socket_path;
};

void source_init(struct source *source); // The tables point into *source, which must then stay put.
void source_deinit(struct source *source);

bool source_is_named(const struct source *source);

// For what only a collector can answer: with none named, it is PERFSNAP_COLLECTOR. False is a usage
// error, which has been logged.
bool source_need_collector(struct source *source);

// With none named, it is the agent on this machine. False is a usage error, which has been logged.
bool source_open(struct source *source);

// Tries again while the server is busy, and fails unless the status is 2xx.
bool source_send(struct source *source, const struct client_request *request,
		 struct client_reply *reply, struct error *err);

// What an agent, or through the collector each agent, is asked for. The range and the selector come
// from the flags. Zero and NULL are left to the agent.
struct source_trigger {
	int64_t last, ahead, frequency;
	const char *name, *reason;
	bool off_cpu;
};

// For each, NULL means that a failure has been logged.
struct profile *source_snapshot(struct source *source, const struct flags *flags,
				const struct source_trigger *trigger);
// What the collector holds: in the flags' range, and of the snapshot kept under `name`, if any.
struct profile *source_query(struct source *source, const struct flags *flags, const char *name);
