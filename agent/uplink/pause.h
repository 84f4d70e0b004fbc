// The collector's order to stop sampling. It is kept in the state folder, so that it holds from the
// first moment after a restart, and it ends on time even if the collector is gone.
#pragma once

#include <jansson.h>

#include "agent/config.h"
#include "base/buf.h"
#include "base/loop.h"

#define PAUSE_STAMP_BYTES 64 // With the NUL.

struct pause;

// For the loop's thread, once it turns.
struct pause_hooks {
	void (*changed)(void *context); // See pause_is_on().
	bool (*has_stopped)(void *context); // Whether perf is gone.
	void *context;
};

// The arguments are borrowed. An agent that no collector can resume forgets a kept pause.
struct pause *pause_create(const struct config *config, int state_dir, struct loop *loop,
			   struct pause_hooks hooks, struct error *err);
void pause_destroy(struct pause *pause); // Accepts NULL. After the uplink.

// For the loop's thread.
bool pause_is_on(const struct pause *pause);
void pause_write_metrics(const struct pause *pause, struct buf *out);

// The rest is for the uplink's thread.

// `order` is the `pause` of a poll's reply, where JSON's null means none. It may wait for the disk.
bool pause_obey(struct pause *pause, json_t *order, struct error *err);

struct pause_report {
	char stamp[PAUSE_STAMP_BYTES]; // Of the last order, or empty.
	bool stopped;
	bool settled; // `stopped` is not about to change.
};

struct pause_report pause_report(struct pause *pause);
