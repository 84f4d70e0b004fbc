// The signals that the agent acts on, delivered through its event loop.
#pragma once

#include "base/loop.h"

struct signals {
	struct loop_watch watch;
	void (*end)(void *context, int signal); // For SIGTERM, SIGINT and SIGHUP.
	void (*snapshot)(void *context); // For SIGUSR1.
	void *context;
};

// Call it before any thread starts. From then on a signal waits until signals_watch().
void signals_hold(void);

// The caller sets the callbacks and context, and a watch.fd of -1.
bool signals_watch(struct signals *signals, struct loop *loop, struct error *err);
void signals_unwatch(struct signals *signals, struct loop *loop);
