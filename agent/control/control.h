// The agent's HTTP routes, on its Unix socket and on --listen. For the loop's thread, on which the
// hooks also run.
#pragma once

#include "agent/config.h"
#include "agent/trigger/trigger.h"
#include "base/buf.h"
#include "base/loop.h"

// Each appends the body of a reply. False makes it a 503.
struct control_hooks {
	bool (*health)(void *context, struct buf *out);
	bool (*readiness)(void *context, struct buf *out);
	bool (*metrics)(void *context, struct buf *out);
	void *context;
};

struct control;

// Serves --listen at once, so that probes are answered while perf starts. The config and the
// trigger are borrowed.
struct control *control_create(const struct config *config, struct loop *loop,
			       struct trigger *trigger, struct control_hooks hooks,
			       struct error *err);
void control_destroy(struct control *control); // Accepts NULL. Removes the socket.

bool control_open_socket(struct control *control, struct error *err);
