// Opening the SQLite engine, its transactions, and its status.
#include "tools/collector/store/sqlite/state.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/file.h>

#include "base/file.h"
#include "tools/collector/store/sqlite/schema.h"

#define PAGE_BYTES 4096

static bool lock_folder(struct sqlite_engine *sqlite, struct error *err)
{
	const char *path = sqlite->config->folder;
	if (!file_make_dirs(path, 0700, err))
		return false;
	sqlite->folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (sqlite->folder < 0)
		return error_set(err, errno, "open folder %s: %m", path);
	if (faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) < 0)
		return error_set(err, errno, "write in %s: %m", path);
	if (flock(sqlite->folder, LOCK_EX | LOCK_NB) < 0)
		return errno == EWOULDBLOCK
			       ? error_set(err, EBUSY, "another collector is using %s", path)
			       : error_set(err, errno, "lock %s: %m", path);
	// A new folder's own name has to reach the disk before anything in it counts as durable.
	SCOPED(fd_release) int parent = openat(sqlite->folder, "..", O_RDONLY | O_CLOEXEC);
	if (parent >= 0)
		fsync(parent);
	return true;
}

bool sqlite_count_named(struct sqlite_engine *sqlite, struct error *err)
{
	return sql_number(sqlite->writer, "SELECT count(*) FROM snapshot WHERE name != ''", NULL, 0,
			  &sqlite->status.named, err) &&
	       sql_number(sqlite->writer, "SELECT sum(bytes) FROM snapshot WHERE name != ''", NULL,
			  0, &sqlite->status.named_bytes, err);
}

static bool open_writer(struct sqlite_engine *sqlite, struct error *err)
{
	sqlite3 *db = sql_open(sqlite->path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, err);
	sqlite->writer = db;
	if (!db || !schema_migrate(db, schema_migrations, err))
		return false;
	// The log's index then keeps its blocks between runs, so a full disk cannot stop a start.
	sqlite3_file_control(db, "main", SQLITE_FCNTL_PERSIST_WAL, &(int){ 1 });
	int64_t log_bytes = MIN(sqlite->config->max_bytes / 16, (int64_t)(4 * MIB));
	SCOPED(mem_release)
	char *settings = mem_printf("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
				    "PRAGMA secure_delete = OFF; PRAGMA temp_store = MEMORY;"
				    "PRAGMA wal_autocheckpoint = %" PRId64 ";"
				    "PRAGMA journal_size_limit = %" PRId64,
				    log_bytes / PAGE_BYTES, 2 * log_bytes);
	if (!sql_run(db, settings, err) ||
	    !sql_number(db, "SELECT count(*) FROM snapshot", NULL, 0, &sqlite->status.snapshots,
			err) ||
	    !sqlite_count_named(sqlite, err))
		return false;
	// Syncs what a killed run wrote but never acknowledged, as a resend will hear it is safe.
	sqlite3_wal_checkpoint(db, NULL);
	return true;
}

static void close_engine(struct engine *engine)
{
	struct sqlite_engine *sqlite = sqlite_of(engine);
	sqlite3_close(sqlite->writer);
	fd_release(&sqlite->folder);
	pthread_mutex_destroy(&sqlite->write_lock);
	pthread_mutex_destroy(&sqlite->status_lock);
	free(sqlite->path);
	free(sqlite);
}

static void publish_status(struct sqlite_engine *sqlite)
{
	// A figure that cannot be read keeps its last value; the write that follows will say why.
	struct error ignored;
	struct sqlite_space space;
	struct store_status *status = &sqlite->status;
	if (sqlite_measure(sqlite, &space, &ignored))
		status->bytes = space.used + space.spare;
	sql_number(sqlite->writer, "SELECT min(start_ns) FROM snapshot WHERE kind = ?",
		   SQL_NUMBERS(PROFILE_REGULAR), &status->first, &ignored);
	sql_number(sqlite->writer, "SELECT max(end_ns) FROM snapshot WHERE kind = ?",
		   SQL_NUMBERS(PROFILE_REGULAR), &status->last, &ignored);
	pthread_mutex_lock(&sqlite->status_lock);
	sqlite->published = *status;
	pthread_mutex_unlock(&sqlite->status_lock);
}

static struct store_status read_status(struct engine *engine)
{
	struct sqlite_engine *sqlite = sqlite_of(engine);
	pthread_mutex_lock(&sqlite->status_lock);
	struct store_status status = sqlite->published;
	pthread_mutex_unlock(&sqlite->status_lock);
	return status;
}

bool sqlite_begin(struct sqlite_engine *sqlite, struct error *err)
{
	pthread_mutex_lock(&sqlite->write_lock);
	sqlite->before = sqlite->status;
	return sql_run(sqlite->writer, "BEGIN IMMEDIATE", err);
}

bool sqlite_commit(struct sqlite_engine *sqlite, bool ok, struct error *err)
{
	ok = sql_finish(sqlite->writer, ok, err);
	if (!ok)
		sqlite->status = sqlite->before;
	return ok;
}

void sqlite_unlock(struct sqlite_engine *sqlite)
{
	publish_status(sqlite);
	pthread_mutex_unlock(&sqlite->write_lock);
}

static const struct engine_ops ops = {
	.close = close_engine,
	.write = sqlite_write,
	.write_rollups = sqlite_write_rollups,
	.prune = sqlite_prune,
	.scan = sqlite_scan,
	.get = sqlite_get,
	.tally = sqlite_tally,
	.read_rollups = sqlite_read_rollups,
	.read_chunks = sqlite_read_chunks,
	.last_dictionary = sqlite_last_dictionary,
	.list = sqlite_list,
	.list_names = sqlite_list_names,
	.list_named = sqlite_list_named,
	.remove_named = sqlite_remove_named,
	.put_note = sqlite_put_note,
	.list_notes = sqlite_list_notes,
	.status = read_status,
};

struct engine *sqlite_engine_open(const struct store_config *config, struct error *err)
{
	struct sqlite_engine *sqlite = mem_zeroed(1, sizeof(*sqlite));
	// With "./", SQLite cannot take a folder called "file:x" for a URI.
	char *path =
		mem_printf("%s%s/perfsnap.db", *config->folder == '/' ? "" : "./", config->folder);
	*sqlite = (struct sqlite_engine){ { &ops }, config, path, .folder = -1 };
	pthread_mutex_init(&sqlite->write_lock, NULL);
	pthread_mutex_init(&sqlite->status_lock, NULL);
	if (lock_folder(sqlite, err) &&
	    (open_writer(sqlite, err) || error_wrap(err, "open %s", path))) {
		publish_status(sqlite);
		return &sqlite->engine;
	}
	close_engine(&sqlite->engine);
	return NULL;
}
