// Holds the binaries that a process and its descendants run, from the moment that they are mapped,
// so that one which is deleted or rebuilt before it is folded still gives names. It has a thread of
// its own, since folding may take a while.
#pragma once

#include <pthread.h>

#include "fold/watcher.h"

struct pinner {
	struct pins *pins; // Or NULL.
	struct loop *loop;
	struct scouts *scouts;
	struct watcher *watcher;
	struct loop_timer expiry;
	pthread_t thread;
	bool started;
	bool ending; // The thread's own.
};

// Call pinner_deinit() even after a failure, and only when nothing uses the pins any more.
bool pinner_init(struct pinner *pinner, pid_t pid, struct assist *assist, struct error *err);
void pinner_deinit(struct pinner *pinner);
