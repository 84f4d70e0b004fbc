// Keeps the SQLite engine within its age, its size and its disk. What arrived first goes first.
#include "tools/collector/store/sqlite/state.h"

#include <errno.h>
#include <sys/statvfs.h>

// The store stops growing when less than this, or a twentieth of the disk, would be left.
#define MAX_RESERVE ((int64_t)(256 * MIB))
#define ROW_OVERHEAD ((int64_t)(32 * KIB)) // Pages that one snapshot can add to tables and indexes.
#define MAX_SPARE ((int64_t)(16 * MIB)) // Free pages that are kept for reuse.
#define BATCH_ROWS 64
#define BATCH_PAGES "256"

bool sqlite_measure(struct sqlite_engine *sqlite, struct sqlite_space *space, struct error *err)
{
	int64_t page, pages, free_pages;
	if (!sql_number(sqlite->writer, "PRAGMA page_size", NULL, 0, &page, err) ||
	    !sql_number(sqlite->writer, "PRAGMA page_count", NULL, 0, &pages, err) ||
	    !sql_number(sqlite->writer, "PRAGMA freelist_count", NULL, 0, &free_pages, err))
		return false;
	*space = (struct sqlite_space){ (pages - free_pages) * page, free_pages * page };
	return true;
}

// Removes a batch of the chunks of dictionaries that nothing refers to, or will.
static bool remove_unused_chunks(struct sqlite_engine *sqlite, bool *removed, struct error *err)
{
	*removed = false;
	for (int64_t id = 0, used = true; used;) {
		if (!sql_number(sqlite->writer,
				"SELECT min(dictionary) FROM chunk WHERE dictionary > ?",
				SQL_NUMBERS(id), &id, err))
			return false;
		if (!id || id >= sqlite->in_use)
			return true;
		if (!sql_number(sqlite->writer,
				"SELECT 1 FROM snapshot WHERE dictionary = ? LIMIT 1",
				SQL_NUMBERS(id), &used, err))
			return false;
		*removed = !used;
		if (!used && !sql_number(sqlite->writer,
					 "DELETE FROM chunk WHERE rowid IN (SELECT rowid FROM chunk"
					 " WHERE dictionary = ? ORDER BY number DESC LIMIT ?)",
					 SQL_NUMBERS(id, BATCH_ROWS), NULL, err))
			return false;
	}
	return true;
}

// Removes stacks that are of no more use, or else the oldest unnamed snapshot if it arrived before
// `before`, and counts that. Then it measures again.
static bool remove_oldest(struct sqlite_engine *sqlite, int64_t before, int64_t *count,
			  bool *removed, struct sqlite_space *space, struct error *err)
{
	if (!remove_unused_chunks(sqlite, removed, err))
		return false;
	if (*removed)
		return sqlite_measure(sqlite, space, err);
	if (!sql_number(sqlite->writer,
			"DELETE FROM snapshot WHERE seq = (SELECT seq FROM snapshot"
			" WHERE name = '' AND received_ns < ? ORDER BY received_ns LIMIT 1)",
			SQL_NUMBERS(before), NULL, err))
		return false;
	*removed = sqlite3_changes(sqlite->writer) > 0;
	*count += *removed;
	sqlite->status.snapshots -= *removed;
	return sqlite_measure(sqlite, space, err);
}

static bool named_overflow(const struct sqlite_engine *sqlite, int64_t more)
{
	const struct store_status *status = &sqlite->status;
	int64_t held = status->named_bytes + status->named * ENGINE_NAMED_OVERHEAD;
	return status->named > 0 && held + more > sqlite->config->max_named_bytes;
}

static bool remove_oldest_named(struct sqlite_engine *sqlite, struct error *err)
{
	int64_t bytes;
	if (!sql_number(sqlite->writer,
			"DELETE FROM snapshot WHERE seq = (SELECT seq FROM snapshot"
			" WHERE name != '' ORDER BY received_ns LIMIT 1) RETURNING bytes",
			NULL, 0, &bytes, err))
		return false;
	sqlite->status.snapshots--;
	sqlite->status.named--;
	sqlite->status.named_bytes -= bytes;
	sqlite->status.removed_named++;
	return true;
}

bool sqlite_make_named_room(struct sqlite_engine *sqlite, int64_t bytes, struct error *err)
{
	while (named_overflow(sqlite, bytes + ENGINE_NAMED_OVERHEAD))
		if (!remove_oldest_named(sqlite, err))
			return false;
	return true;
}

static bool disk_has_room(const struct sqlite_engine *sqlite, int64_t bytes)
{
	struct statvfs disk;
	if (fstatvfs(sqlite->folder, &disk) < 0 || !disk.f_blocks)
		return true; // Unknown; the write will tell.
	double reserve = MIN((double)disk.f_blocks * (double)disk.f_frsize / 20, MAX_RESERVE);
	// Twice, because it goes through the log.
	return (double)disk.f_bavail * (double)disk.f_frsize >= reserve + 2 * (double)bytes;
}

bool sqlite_make_room(struct sqlite_engine *sqlite, int64_t bytes, int64_t displace,
		      struct error *err)
{
	struct sqlite_space space;
	int64_t *count = &sqlite->status.removed_by_size;
	bool removed = true, may_grow = disk_has_room(sqlite, bytes + ROW_OVERHEAD);
	bytes += ROW_OVERHEAD;
	if (!sqlite_measure(sqlite, &space, err))
		return false;
	while (!may_grow && space.spare < bytes) {
		if (!remove_oldest(sqlite, displace, count, &removed, &space, err))
			return false;
		if (!removed)
			return error_set(err, ENOSPC, "the data folder's disk is full");
	}
	// After the limit was lowered, the excess is left to sqlite_prune() and its short batches.
	while (removed && space.used + bytes > sqlite->config->max_bytes && space.spare < bytes)
		if (!remove_oldest(sqlite, INT64_MAX, count, &removed, &space, err))
			return false;
	return true;
}

static bool prune_batch(struct sqlite_engine *sqlite, int64_t now, bool *more, struct error *err)
{
	struct store_status *status = &sqlite->status;
	const struct store_config *config = sqlite->config;
	struct sqlite_space space;
	bool removed = true;
	for (int i = 0; i < BATCH_ROWS && named_overflow(sqlite, 0); i++)
		if (!remove_oldest_named(sqlite, err))
			return false;
	if (!sql_number(sqlite->writer, "DELETE FROM note WHERE expires_ns <= ?", SQL_NUMBERS(now),
			NULL, err) ||
	    !sqlite_measure(sqlite, &space, err))
		return false;
	// Regular snapshots must not pay for named ones that are about to go.
	*more = named_overflow(sqlite, 0);
	if (*more)
		return true;
	for (int i = 0; removed && i < BATCH_ROWS; i++) {
		bool over = space.used > config->max_bytes;
		if (!remove_oldest(sqlite, over ? INT64_MAX : now - config->retention,
				   over ? &status->removed_by_size : &status->removed_by_age,
				   &removed, &space, err))
			return false;
	}
	int64_t keep = MIN(MIN(space.used / 16, MAX_SPARE), config->max_bytes - space.used);
	int64_t spare = space.spare;
	if (spare > MAX(keep, 0) &&
	    (!sql_run(sqlite->writer, "PRAGMA incremental_vacuum(" BATCH_PAGES ")", err) ||
	     !sqlite_measure(sqlite, &space, err)))
		return false;
	*more = removed || space.spare < spare;
	return true;
}

bool sqlite_prune(struct engine *engine, int64_t now, int64_t in_use, bool *more, struct error *err)
{
	struct sqlite_engine *sqlite = sqlite_of(engine);
	bool ok = sqlite_begin(sqlite, err);
	sqlite->in_use = MAX(sqlite->in_use, in_use);
	ok = sqlite_commit(sqlite, ok && prune_batch(sqlite, now, more, err), err);
	*more = ok && *more;
	// The file shrinks only at a checkpoint.
	if (!*more)
		sqlite3_wal_checkpoint(sqlite->writer, NULL);
	sqlite_unlock(sqlite);
	return ok;
}
