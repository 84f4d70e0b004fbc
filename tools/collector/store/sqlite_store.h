// What the parts of the SQLite store share. One connection writes; each read opens its own.
#pragma once

#include <pthread.h>

#include "tools/collector/store.h"
#include "tools/collector/store/sql.h"

// What a named snapshot counts for beyond its file, so that tiny ones are bounded too.
#define STORE_NAMED_OVERHEAD ((int64_t)(8 * KIB))
#define STORE_NO_SUCH_NAME "no snapshot is kept under the name \"%.200s\""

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
// Removes the oldest named snapshots until one more of `bytes` will fit among them.
bool store_make_named_room(struct store *store, int64_t bytes, struct error *err);

// In bytes: the database's pages that hold data, and those that are free for reuse.
struct store_space {
	int64_t used, spare;
};
bool store_measure(struct store *store, struct store_space *space, struct error *err);
