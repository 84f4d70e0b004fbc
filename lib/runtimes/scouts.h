// Every runtime's scout as one. See runtimes/runtime.h.
#pragma once

#include <sys/types.h>

#include "base/loop.h"
#include "base/mem.h"
#include "symbols/pins.h"

struct assist;

// What a scout is given. All of it outlives the scout.
struct scout_host {
	struct loop *loop; // On whose thread the scout is called. Nothing may block there.
	struct pins *pins;
	struct assist *assist; // NULL without BPF.
	pid_t root; // Only this process and its descendants are recorded; or -1 for all.
	bool confined; // As in symbols/parser.h.
	// Asks, from the loop's thread, that what has been recorded be folded soon.
	void (*hurry)(void *context);
	void *context;
};

struct scouts; // For the thread of the host's loop. The functions accept NULL.

NEVER_NULL struct scouts *scouts_create(const struct scout_host *host); // It copies the host.
void scouts_destroy(struct scouts *scouts); // After the runtimes that were given it.
void scouts_mapped(struct scouts *scouts, const struct file_claim *claim,
		   const struct witness *witness, uint64_t offset);
void scouts_rescan(struct scouts *scouts);

// One that is no runtime, and hears what their scouts do.
struct scout_listener {
	void (*mapped)(void *context, const struct file_claim *claim,
		       const struct witness *witness);
	void (*rescan)(void *context);
	void *context;
};

// These two do not accept NULL. There is one listener at a time, and all zeros is none.
void scouts_listen(struct scouts *scouts, struct scout_listener listener);
const struct scout_host *scouts_host(const struct scouts *scouts);

void *scouts_state(const struct scouts *scouts, size_t runtime); // Or NULL.
