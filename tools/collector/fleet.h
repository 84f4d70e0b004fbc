// The agents that are connected or were lately, the triggers that wait for them, and pauses. Where
// collectors share a store, each sees the whole fleet. Any thread may call these. docs/fleet.md
// describes what passes between the collector and an agent.
#pragma once

#include "base/clock.h"
#include "net/server.h"
#include "profile/selector.h"
#include "tools/collector/store.h"

#define FLEET_MAX_TRIGGERS 256
#define FLEET_MAX_NAME 256
#define FLEET_MAX_REASON 4096

struct fleet;

// `memory` bounds what all running triggers have gathered. NULL means *err is set.
struct fleet *fleet_create(struct store *store, size_t memory, struct error *err);
// Ends each trigger with what it has, and refuses new ones. Call it before server_destroy().
void fleet_stop(struct fleet *fleet);
void fleet_destroy(struct fleet *fleet); // Accepts NULL. After server_destroy().

// Learns from an upload that its node exists, and which labels processes have.
void fleet_note_snapshot(struct fleet *fleet, const struct profile *snapshot);

// Answers an agent's poll with its orders, or defers it until there are some. err->code is EINVAL,
// or EAGAIN when no more nodes fit.
bool fleet_poll(struct fleet *fleet, const struct server_request *request,
		struct server_reply *reply, struct error *err);
void fleet_abandon_poll(struct fleet *fleet, const struct server_request *request);

// An agent's answer to an order: a .snap file, or else `refusal`. err->code is ENOENT if it is not
// awaited, or EAGAIN.
bool fleet_answer(struct fleet *fleet, int64_t session, int64_t order, const struct buf *file,
		  const char *refusal, struct error *err);

// Each is a parameter's text, or NULL.
struct fleet_request {
	const char *last, *since, *until, *forward, *frequency, *select, *name, *reason, *timeout;
	const char *off_cpu;
};

// err->code is EINVAL.
bool fleet_check_request(const struct fleet_request *what, struct error *err);

// Starts a trigger, whose result is kept in the store. Unless `request` is NULL, it is deferred and
// gets the result too. err->code is EINVAL, ENOENT when no node can match, or EAGAIN.
bool fleet_trigger(struct fleet *fleet, const struct fleet_request *what,
		   const struct server_request *request, struct server_reply *reply,
		   struct error *err);

// Whether another collector is running a trigger of this name.
bool fleet_is_taking(struct fleet *fleet, const char *name);

// These append the replies that docs/fleet.md gives. Each text is a parameter's, or NULL.
bool fleet_list_nodes(struct fleet *fleet, const struct selector *selector, int64_t limit,
		      struct buf *out, struct error *err);
bool fleet_list_pauses(struct fleet *fleet, struct buf *out, struct error *err);
bool fleet_pause(struct fleet *fleet, const char *select, const char *reason, const char *length,
		 struct buf *out, struct error *err);
// With neither an id nor a selector, it ends every pause.
bool fleet_resume(struct fleet *fleet, const char *id, const char *select, struct buf *out,
		  struct error *err);

enum fleet_label { FLEET_UNKNOWN_LABEL, FLEET_NODE_LABEL, FLEET_PROCESS_LABEL };

// Who has a label with this key, as far as the collector has seen.
enum fleet_label fleet_label_kind(struct fleet *fleet, const char *key);

// Adds to `hosts` each known host that `word` may mean: by its name in any case, with or without
// its domain, or by one of its addresses.
void fleet_find_hosts(struct fleet *fleet, const char *word, struct strtab *hosts);

struct fleet_status {
	size_t connected, absent, paused, running, pauses;
	uint64_t triggers, unanswered;
};

struct fleet_status fleet_status(struct fleet *fleet);
