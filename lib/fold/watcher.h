// Sees executable mappings as they are made, has their files pinned, and tells the scouts. It
// listens to a perf event of its own on each CPU, which takes no samples, and it costs nothing
// while nothing is mapped.
#pragma once

#include <sys/types.h>

#include "runtimes/scouts.h"

struct watcher;

#define WATCHER_ALL (-1)

// Watches one thread and what it starts from now on, which takes no privilege, or with WATCHER_ALL
// the whole machine. Borrows the loop, the pins and the scouts, which may be NULL. NULL means *err
// is set.
struct watcher *watcher_create(struct loop *loop, struct pins *pins, struct scouts *scouts,
			       pid_t pid, struct error *err);
void watcher_destroy(struct watcher *watcher); // Accepts NULL.

// Has `note` told of each new process, and of each exec, on the loop's thread.
void watcher_listen(struct watcher *watcher, void (*note)(void *context, int32_t pid, bool execed),
		    void *context);

// Opens its events anew. A CPU that has come online has none, or a dead one.
bool watcher_reopen(struct watcher *watcher, struct error *err);
