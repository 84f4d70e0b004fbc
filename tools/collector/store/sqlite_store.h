// What the parts of the SQLite store share. One connection writes; each read opens its own.
#pragma once

#include <pthread.h>

#include "tools/collector/store.h"
#include "tools/collector/store/sql.h"

struct store {
	struct store_config config;
	char *path; // Of the database.
	int folder; // Open, and locked.

	pthread_mutex_t write_lock; // Guards the next two.
	sqlite3 *writer;
	struct store_status status;

	pthread_mutex_t status_lock;
	struct store_status published;
};

// These need the write lock.

// Brings the status up to date for store_status().
void store_publish_status(struct store *store);
// Removes old snapshots as far as retention allows, until `bytes` more will fit.
bool store_make_room(struct store *store, int64_t bytes, int64_t now, struct error *err);

// In bytes: the database's pages that hold data, and those that are free for reuse.
struct store_space {
	int64_t used, spare;
};
bool store_measure(struct store *store, struct store_space *space, struct error *err);
