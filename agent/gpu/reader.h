// The agent's side of one source: keeps its child running, and collects what the child writes.
#pragma once

#include <pthread.h>

#include "agent/gpu/config.h"
#include "agent/gpu/store.h"
#include "base/clock.h"
#include "base/loop.h"

struct gpu_reader;

// All that it points to must outlast the reader.
struct gpu_reader_spec {
	const struct gpu_choice *choice;
	int64_t timeout; // For one call in the child.
	struct loop *loop;
	struct gpu_store *store;
	struct gpu_account *account;
	pthread_mutex_t *lock; // Guards the store and the account.
};

// These three are for the loop's thread, without the lock. Trouble is logged and retried.
NEVER_NULL struct gpu_reader *gpu_reader_create(const struct gpu_reader_spec *spec);
void gpu_reader_destroy(struct gpu_reader *reader); // Accepts NULL.
uint64_t gpu_reader_restarts(const struct gpu_reader *reader);

// These two are for any thread, with the lock held.
void gpu_reader_collect(struct gpu_reader *reader);
// Whether readings have been missed, through a crash or a hang, since this was last called.
bool gpu_reader_take_outage(struct gpu_reader *reader, int64_t now);
