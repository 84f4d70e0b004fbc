// A fixed pool of threads for work that may block, so that the event loop never does.
#pragma once

#include <pthread.h>

#include "base/loop.h"

struct workers;

// A job lives in its owner's storage and is in the pool at most once, which bounds the queue.
struct job {
	void (*run)(void *context); // On a worker.
	void (*done)(void *context); // Afterwards, on the loop. May be NULL, and may submit again.
	void *context;
	bool busy; // From workers_submit() until just before done. For the loop's thread only.
	struct job *next;
};

struct workers *workers_create(struct loop *loop, unsigned count, struct error *err);
// Accepts NULL. Waits for every submitted job to run.
void workers_destroy(struct workers *workers);

// From the loop's thread. Returns false, and does nothing, if the job is still busy.
bool workers_submit(struct workers *workers, struct job *job);

// Starts a named thread with every signal blocked.
bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *context), void *context,
		  struct error *err);
