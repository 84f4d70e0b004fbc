// What the querier's calls share: how a message becomes a query, and the names of profile types.
#pragma once

#include "pyroscope_query.pb-c.h"
#include "tools/collector/pyroscope/connect.h"
#include "tools/collector/query.h"

#define CALL_MAX_BODY (64 * KIB)

struct call {
	struct query *query;
	struct server_reply *reply;
	struct message_store store; // Holds the request's message, and what goes into the reply.
	struct selector *selector;
};

// Returns the reply's message, or NULL with *err set as for a query_answer. ENOTSUP is a feature of
// Pyroscope that we lack.
typedef const void *call_answer(struct call *call, const void *message, struct error *err);

void call_serve(void *context, const struct server_request *request, struct server_reply *reply,
		const ProtobufCMessageDescriptor *type, call_answer *answer);

// Sets the query's selector, and its range from milliseconds. Both ends are included.
bool call_select(struct call *call, const char *selector, int64_t start, int64_t end,
		 struct error *err);
bool call_check_stacks(const Querier__StackSelector *selector, struct error *err);

NEVER_NULL char *call_text(struct call *call, const char *text); // A copy for the reply.
const char *call_label(const char *name); // Ours for Pyroscope's.

NEVER_NULL Querier__Type *call_type(struct call *call, const struct profile *profile,
				    uint32_t event);
// The event that a type's ID stands for, as output_options takes it. NULL means *err is set.
const char *call_event(struct call *call, const char *id, struct error *err);
