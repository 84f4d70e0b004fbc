// Sends the answers to the collector's orders, from a thread of its own.
#pragma once

#include "agent/trigger/trigger.h"
#include "net/client.h"

struct answers;

struct answers *answers_create(const char *url, const struct client_config *config, int64_t session,
			       struct error *err);
void answers_destroy(struct answers *answers); // Accepts NULL. No caller may be left to answer.

// A caller whose answer() must be called once. What it is given is sent, and sent again after a
// failure, until `patience` has passed.
struct trigger_caller answers_caller(struct answers *answers, int64_t order, int64_t patience);
