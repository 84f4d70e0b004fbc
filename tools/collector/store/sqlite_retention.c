// Keeps the SQLite store within its age, its size and its disk. What arrived first goes first.
#include "tools/collector/store/sqlite_store.h"

#include <errno.h>
#include <sys/statvfs.h>

#include "base/clock.h"

// The store stops growing when less than this, or a twentieth of the disk, would be left.
#define MAX_RESERVE ((int64_t)(256 * MIB))
// A new snapshot may then take the place of ones that are at least this old. Younger ones stay,
// since the sender can wait and the disk may have been filled by something else.
#define DISPLACE_AGE HOUR
#define ROW_OVERHEAD ((int64_t)(32 * KIB)) // Pages that one snapshot can add to tables and indexes.
#define MAX_SPARE ((int64_t)(16 * MIB)) // Free pages that are kept for reuse.
#define BATCH_ROWS 64
#define BATCH_PAGES "256"

bool store_measure(struct store *store, struct store_space *space, struct error *err)
{
	int64_t page, pages, free_pages;
	if (!sql_number(store->writer, "PRAGMA page_size", NULL, 0, &page, err) ||
	    !sql_number(store->writer, "PRAGMA page_count", NULL, 0, &pages, err) ||
	    !sql_number(store->writer, "PRAGMA freelist_count", NULL, 0, &free_pages, err))
		return false;
	*space = (struct store_space){ (pages - free_pages) * page, free_pages * page };
	return true;
}

// Removes the oldest unnamed snapshot if it arrived before `before`, counts it, and measures again.
static bool remove_oldest(struct store *store, int64_t before, int64_t *count, bool *removed,
			  struct store_space *space, struct error *err)
{
	if (!sql_number(store->writer,
			"DELETE FROM snapshot WHERE seq = (SELECT seq FROM snapshot"
			" WHERE name = '' AND received_ns < ? ORDER BY received_ns LIMIT 1)",
			SQL_NUMBERS(before), NULL, err))
		return false;
	*removed = sqlite3_changes(store->writer) > 0;
	*count += *removed;
	store->status.snapshots -= *removed;
	return store_measure(store, space, err);
}

static bool named_overflow(const struct store *store, int64_t more)
{
	const struct store_status *status = &store->status;
	int64_t held = status->named_bytes + status->named * STORE_NAMED_OVERHEAD;
	return status->named > 0 && held + more > store->config.max_named_bytes;
}

static bool remove_oldest_named(struct store *store, struct error *err)
{
	int64_t bytes;
	if (!sql_number(store->writer,
			"DELETE FROM snapshot WHERE seq = (SELECT seq FROM snapshot"
			" WHERE name != '' ORDER BY received_ns LIMIT 1) RETURNING bytes",
			NULL, 0, &bytes, err))
		return false;
	store->status.snapshots--;
	store->status.named--;
	store->status.named_bytes -= bytes;
	store->status.removed_named++;
	return true;
}

bool store_make_named_room(struct store *store, int64_t bytes, struct error *err)
{
	while (named_overflow(store, bytes + STORE_NAMED_OVERHEAD))
		if (!remove_oldest_named(store, err))
			return false;
	return true;
}

static bool disk_has_room(const struct store *store, int64_t bytes)
{
	struct statvfs disk;
	if (fstatvfs(store->folder, &disk) < 0 || !disk.f_blocks)
		return true; // Unknown; the write will tell.
	double reserve = MIN((double)disk.f_blocks * (double)disk.f_frsize / 20, MAX_RESERVE);
	// Twice, because it goes through the log.
	return (double)disk.f_bavail * (double)disk.f_frsize >= reserve + 2 * (double)bytes;
}

bool store_make_room(struct store *store, int64_t bytes, int64_t now, struct error *err)
{
	struct store_space space;
	int64_t *count = &store->status.removed_by_size;
	bool removed = true, may_grow = disk_has_room(store, bytes + ROW_OVERHEAD);
	bytes += ROW_OVERHEAD;
	if (!store_measure(store, &space, err))
		return false;
	while (!may_grow && space.spare < bytes) {
		if (!remove_oldest(store, now - DISPLACE_AGE, count, &removed, &space, err))
			return false;
		if (!removed)
			return error_set(err, ENOSPC, "the data folder's disk is full");
	}
	// After the limit was lowered, the excess is left to store_prune() and its short batches.
	while (removed && space.used + bytes > store->config.max_bytes && space.spare < bytes)
		if (!remove_oldest(store, INT64_MAX, count, &removed, &space, err))
			return false;
	return true;
}

static bool prune_batch(struct store *store, int64_t now, bool *more, struct error *err)
{
	struct store_status *status = &store->status;
	const struct store_config *config = &store->config;
	struct store_space space;
	bool removed = true;
	for (int i = 0; i < BATCH_ROWS && named_overflow(store, 0); i++)
		if (!remove_oldest_named(store, err))
			return false;
	if (!store_measure(store, &space, err))
		return false;
	// Regular snapshots must not pay for named ones that are about to go.
	*more = named_overflow(store, 0);
	if (*more)
		return true;
	for (int i = 0; removed && i < BATCH_ROWS; i++) {
		bool over = space.used > config->max_bytes;
		if (!remove_oldest(store, over ? INT64_MAX : now - config->retention,
				   over ? &status->removed_by_size : &status->removed_by_age,
				   &removed, &space, err))
			return false;
	}
	int64_t keep = MIN(MIN(space.used / 16, MAX_SPARE), config->max_bytes - space.used);
	int64_t spare = space.spare;
	if (spare > MAX(keep, 0) &&
	    (!sql_run(store->writer, "PRAGMA incremental_vacuum(" BATCH_PAGES ")", err) ||
	     !store_measure(store, &space, err)))
		return false;
	*more = removed || space.spare < spare;
	return true;
}

bool store_prune(struct store *store, int64_t now, bool *more, struct error *err)
{
	pthread_mutex_lock(&store->write_lock);
	struct store_status before = store->status;
	bool ok = sql_run(store->writer, "BEGIN IMMEDIATE", err) &&
		  prune_batch(store, now, more, err);
	ok = sql_finish(store->writer, ok, err);
	if (!ok) {
		store->status = before;
		*more = false;
	}
	// The file shrinks only at a checkpoint.
	if (!*more)
		sqlite3_wal_checkpoint(store->writer, NULL);
	store_publish_status(store);
	pthread_mutex_unlock(&store->write_lock);
	return ok;
}
