// What the parts of the SQLite engine share. One connection writes; each read opens its own.
#pragma once

#include <pthread.h>

#include "tools/collector/store/engine.h"
#include "tools/collector/store/sqlite/sql.h"

struct sqlite_engine {
	struct engine engine;
	const struct store_config *config;
	char *path; // Of the database.
	int folder; // Open, and locked.

	pthread_mutex_t write_lock; // Guards the next four.
	sqlite3 *writer;
	struct store_status status, before; // The second is as the open transaction found it.
	int64_t in_use; // Dictionaries from this id up may still be written to.

	pthread_mutex_t status_lock;
	struct store_status published;
};

static inline struct sqlite_engine *sqlite_of(struct engine *engine)
{
	return (struct sqlite_engine *)engine;
}

// Takes the write lock, and begins a transaction. Call sqlite_commit() whether or not it fails.
bool sqlite_begin(struct sqlite_engine *sqlite, struct error *err);
// Commits if `ok`, and otherwise undoes it all, the status too. It keeps the lock.
bool sqlite_commit(struct sqlite_engine *sqlite, bool ok, struct error *err);
void sqlite_unlock(struct sqlite_engine *sqlite); // And brings the status up to date.

// These need the write lock.

// Removes old snapshots that arrived before `displace` if the disk is full, and any as far as the
// size limit demands, until `bytes` more will fit.
bool sqlite_make_room(struct sqlite_engine *sqlite, int64_t bytes, int64_t displace,
		      struct error *err);
// Removes the oldest named snapshots until one more of `bytes` will fit among them.
bool sqlite_make_named_room(struct sqlite_engine *sqlite, int64_t bytes, struct error *err);
bool sqlite_count_named(struct sqlite_engine *sqlite, struct error *err);

// In bytes: the database's pages that hold data, and those that are free for reuse.
struct sqlite_space {
	int64_t used, spare;
};
bool sqlite_measure(struct sqlite_engine *sqlite, struct sqlite_space *space, struct error *err);

// The engine's calls.
#define SQLITE_CALL(name) __typeof__(*((struct engine_ops *)0)->name) sqlite_##name
SQLITE_CALL(write);
SQLITE_CALL(write_rollups);
SQLITE_CALL(prune);
SQLITE_CALL(scan);
SQLITE_CALL(get);
SQLITE_CALL(tally);
SQLITE_CALL(read_rollups);
SQLITE_CALL(read_chunks);
SQLITE_CALL(last_dictionary);
SQLITE_CALL(list);
SQLITE_CALL(list_names);
SQLITE_CALL(list_named);
SQLITE_CALL(remove_named);
SQLITE_CALL(put_note);
SQLITE_CALL(list_notes);
