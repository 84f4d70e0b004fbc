// Opening the SQLite store, and writing to it.
#include "tools/collector/store/sqlite_store.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/file.h>

#include "base/file.h"
#include "base/units.h"
#include "profile/waiting.h"
#include "tools/collector/store/schema.h"

#define PAGE_BYTES 4096

static bool lock_folder(struct store *store, struct error *err)
{
	const char *path = store->config.folder;
	if (!file_make_dirs(path, 0700, err))
		return false;
	store->folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (store->folder < 0)
		return error_set(err, errno, "open folder %s: %m", path);
	if (faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) < 0)
		return error_set(err, errno, "write in %s: %m", path);
	if (flock(store->folder, LOCK_EX | LOCK_NB) < 0)
		return errno == EWOULDBLOCK
			       ? error_set(err, EBUSY, "another collector is using %s", path)
			       : error_set(err, errno, "lock %s: %m", path);
	// A new folder's own name has to reach the disk before anything in it counts as durable.
	SCOPED(fd_release) int parent = openat(store->folder, "..", O_RDONLY | O_CLOEXEC);
	if (parent >= 0)
		fsync(parent);
	return true;
}

static bool count_named(struct store *store, struct error *err)
{
	return sql_number(store->writer, "SELECT count(*) FROM snapshot WHERE name != ''", NULL, 0,
			  &store->status.named, err) &&
	       sql_number(store->writer, "SELECT sum(bytes) FROM snapshot WHERE name != ''", NULL,
			  0, &store->status.named_bytes, err);
}

static bool open_writer(struct store *store, struct error *err)
{
	sqlite3 *db = sql_open(store->path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, err);
	store->writer = db;
	if (!db || !schema_migrate(db, schema_migrations, err))
		return false;
	// The log's index then keeps its blocks between runs, so a full disk cannot stop a start.
	sqlite3_file_control(db, "main", SQLITE_FCNTL_PERSIST_WAL, &(int){ 1 });
	int64_t log_bytes = MIN(store->config.max_bytes / 16, (int64_t)(4 * MIB));
	SCOPED(mem_release)
	char *settings = mem_printf("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
				    "PRAGMA secure_delete = OFF; PRAGMA temp_store = MEMORY;"
				    "PRAGMA wal_autocheckpoint = %" PRId64 ";"
				    "PRAGMA journal_size_limit = %" PRId64,
				    log_bytes / PAGE_BYTES, 2 * log_bytes);
	if (!sql_run(db, settings, err) ||
	    !sql_number(db, "SELECT count(*) FROM snapshot", NULL, 0, &store->status.snapshots,
			err) ||
	    !count_named(store, err))
		return false;
	// Syncs what a killed run wrote but never acknowledged, as a resend will hear it is safe.
	sqlite3_wal_checkpoint(db, NULL);
	return true;
}

struct store *store_open(const struct store_config *config, struct error *err)
{
	struct store *store = mem_zeroed(1, sizeof(*store));
	store->config = *config;
	store->config.max_named_bytes = MIN(config->max_named_bytes, config->max_bytes / 2);
	store->folder = -1;
	// With "./", SQLite cannot take a folder called "file:x" for a URI.
	store->path =
		mem_printf("%s%s/perfsnap.db", *config->folder == '/' ? "" : "./", config->folder);
	pthread_mutex_init(&store->write_lock, NULL);
	pthread_mutex_init(&store->status_lock, NULL);
	if (lock_folder(store, err) &&
	    (open_writer(store, err) || error_wrap(err, "open %s", store->path))) {
		store_publish_status(store);
		return store;
	}
	store_close(store);
	return NULL;
}

void store_close(struct store *store)
{
	if (!store)
		return;
	sqlite3_close(store->writer);
	fd_release(&store->folder);
	pthread_mutex_destroy(&store->write_lock);
	pthread_mutex_destroy(&store->status_lock);
	free(store->path);
	free(store);
}

void store_publish_status(struct store *store)
{
	// A figure that cannot be read keeps its last value; the write that follows will say why.
	struct error ignored;
	struct store_space space;
	struct store_status *status = &store->status;
	if (store_measure(store, &space, &ignored))
		status->bytes = space.used + space.spare;
	sql_number(store->writer, "SELECT min(start_ns) FROM snapshot WHERE kind = ?",
		   SQL_NUMBERS(PROFILE_REGULAR), &status->first, &ignored);
	sql_number(store->writer, "SELECT max(end_ns) FROM snapshot WHERE kind = ?",
		   SQL_NUMBERS(PROFILE_REGULAR), &status->last, &ignored);
	pthread_mutex_lock(&store->status_lock);
	store->published = *status;
	pthread_mutex_unlock(&store->status_lock);
}

struct store_status store_status(struct store *store)
{
	pthread_mutex_lock(&store->status_lock);
	struct store_status status = store->published;
	pthread_mutex_unlock(&store->status_lock);
	return status;
}

static void cover(struct store_entry *entry, int64_t time)
{
	entry->start = MIN(entry->start, time);
	entry->end = MAX(entry->end, MIN(time, INT64_MAX - 1) + 1);
}

// The range is widened to any reading outside the window, so that a query by time still finds it.
static struct store_entry describe(const struct profile *snapshot)
{
	struct store_entry entry = { .start = snapshot->start, .end = snapshot->end };
	uint64_t samples = 0;
	uint32_t waits = wait_event(snapshot);
	vec_each(sample, &snapshot->samples) {
		cover(&entry, sample->time);
		samples += sample->event == waits ? 0 : sample->count;
	}
	vec_each(series, &snapshot->series)
		vec_each(point, &series->points)
			cover(&entry, point->time);
	entry.start = MAX(entry.start, 0);
	entry.end = MAX(entry.end, entry.start);
	entry.samples = (int64_t)MIN(samples, INT64_MAX);
	return entry;
}

static bool find(sqlite3 *db, const struct profile *snapshot, bool *found, struct error *err)
{
	SCOPED(sql_statement_release)
	sqlite3_stmt *select = sql_prepare(db, "SELECT 1 FROM snapshot WHERE id = ?", NULL, 0, err);
	if (!select)
		return false;
	sqlite3_bind_blob(select, 1, snapshot->id, sizeof(snapshot->id), SQLITE_STATIC);
	int step = sqlite3_step(select);
	*found = step == SQLITE_ROW;
	return *found || step == SQLITE_DONE || sql_fail(db, err);
}

static bool is_named(const struct profile *snapshot)
{
	return snapshot->name && snapshot->kind != PROFILE_REGULAR;
}

static bool insert(sqlite3 *db, const struct profile *snapshot, const struct buf *data, int64_t now,
		   struct error *err)
{
	struct store_entry entry = describe(snapshot);
	const char *host = profile_label_value(snapshot, snapshot->labels, "host");
	SCOPED(sql_statement_release)
	sqlite3_stmt *row = sql_prepare(db,
					"INSERT INTO snapshot (kind, start_ns, end_ns, received_ns,"
					" samples, bytes, id, host, name, reason)"
					" VALUES (?,?,?,?,?,?,?,?,?,?)",
					SQL_NUMBERS(snapshot->kind, entry.start, entry.end, now,
						    entry.samples, (int64_t)data->size),
					err);
	SCOPED(sql_statement_release)
	sqlite3_stmt *file =
		sql_prepare(db, "INSERT INTO file VALUES (last_insert_rowid(), ?)", NULL, 0, err);
	if (!row || !file)
		return false;
	sqlite3_bind_blob(row, 7, snapshot->id, sizeof(snapshot->id), SQLITE_STATIC);
	sqlite3_bind_text(row, 8, host ? host : "", -1, SQLITE_STATIC);
	sqlite3_bind_text(row, 9, is_named(snapshot) ? profile_text(snapshot, snapshot->name) : "",
			  -1, SQLITE_STATIC);
	sqlite3_bind_text(row, 10, profile_text(snapshot, snapshot->reason), -1, SQLITE_STATIC);
	sqlite3_bind_blob64(file, 1, data->data, data->size, SQLITE_STATIC);
	return (sqlite3_step(row) == SQLITE_DONE && sqlite3_step(file) == SQLITE_DONE) ||
	       sql_fail(db, err);
}

static bool add(struct store *store, const struct profile *snapshot, const struct buf *data,
		int64_t now, struct error *err)
{
	sqlite3 *db = store->writer;
	struct store_status before = store->status;
	// One transaction, so that nothing old is removed unless the new one is stored.
	bool ok = sql_run(db, "BEGIN IMMEDIATE", err) &&
		  (!is_named(snapshot) || store_make_named_room(store, (int64_t)data->size, err)) &&
		  store_make_room(store, (int64_t)data->size, now, err) &&
		  insert(db, snapshot, data, now, err);
	ok = sql_finish(db, ok, err);
	store->status.snapshots++;
	store->status.named += is_named(snapshot);
	store->status.named_bytes += is_named(snapshot) ? (int64_t)data->size : 0;
	if (!ok)
		store->status = before;
	store->status.full = !ok && err->code == ENOSPC;
	store_publish_status(store);
	return ok;
}

bool store_put(struct store *store, const struct profile *snapshot, const struct buf *data,
	       int64_t now, bool *added, struct error *err)
{
	if ((int64_t)data->size > store->config.max_bytes / 2)
		return error_set(err, EFBIG, "the snapshot is over half of the store's size of %s",
				 units_size(store->config.max_bytes).text);
	int64_t named_limit = store->config.max_named_bytes;
	if (is_named(snapshot) && (int64_t)data->size + STORE_NAMED_OVERHEAD > named_limit)
		return error_set(err, EFBIG, "the snapshot is past the %s that named ones may take",
				 units_size(named_limit).text);
	bool found = false;
	pthread_mutex_lock(&store->write_lock);
	bool ok = find(store->writer, snapshot, &found, err) &&
		  (found || add(store, snapshot, data, now, err));
	pthread_mutex_unlock(&store->write_lock);
	*added = ok && !found;
	return ok;
}

static bool remove_named(struct store *store, const char *name, struct error *err)
{
	SCOPED(sql_statement_release)
	sqlite3_stmt *removal = sql_prepare(
		store->writer, "DELETE FROM snapshot WHERE name != '' AND name = ?", NULL, 0, err);
	if (!removal)
		return false;
	sqlite3_bind_text(removal, 1, name, -1, SQLITE_STATIC);
	if (sqlite3_step(removal) != SQLITE_DONE)
		return sql_fail(store->writer, err);
	int removed = sqlite3_changes(store->writer);
	store->status.snapshots -= removed;
	return removed ? count_named(store, err) : error_set(err, ENOENT, STORE_NO_SUCH_NAME, name);
}

bool store_remove_named(struct store *store, const char *name, struct error *err)
{
	pthread_mutex_lock(&store->write_lock);
	bool ok = remove_named(store, name, err);
	store_publish_status(store);
	pthread_mutex_unlock(&store->write_lock);
	return ok;
}
