// Writing to the SQLite engine.
#include <errno.h>

#include "tools/collector/store/sqlite/state.h"

// On a full disk, a new snapshot may take the place of ones that are at least this old. Younger
// ones stay, since the sender can wait and the disk may have been filled by something else.
#define DISPLACE_AGE HOUR

static bool step(sqlite3 *db, sqlite3_stmt *statement, struct error *err)
{
	return statement && (sqlite3_step(statement) == SQLITE_DONE || sql_fail(db, err));
}

static void bind_bytes(sqlite3_stmt *statement, int at, const void *data, size_t size)
{
	sqlite3_bind_blob64(statement, at, size ? data : "", size, SQLITE_STATIC);
}

static bool is_new(sqlite3 *db, struct engine_snapshot *row, struct error *err)
{
	SCOPED(sql_statement_release)
	sqlite3_stmt *select = sql_prepare(db, "SELECT 1 FROM snapshot WHERE id = ?", NULL, 0, err);
	if (!select)
		return false;
	bind_bytes(select, 1, row->entry.id, sizeof(row->entry.id));
	int result = sqlite3_step(select);
	row->added = result == SQLITE_DONE;
	return row->added || result == SQLITE_ROW || sql_fail(db, err);
}

static bool insert_chunk(sqlite3 *db, const struct engine_chunk *chunk, struct error *err)
{
	SCOPED(sql_statement_release)
	sqlite3_stmt *insert = sql_prepare(db, "INSERT INTO chunk VALUES (?,?,?)",
					   SQL_NUMBERS(chunk->dictionary, chunk->number), err);
	bind_bytes(insert, 3, chunk->data, chunk->size);
	return step(db, insert, err);
}

static bool insert_snapshot(struct sqlite_engine *sqlite, const struct engine_snapshot *row,
			    struct error *err)
{
	sqlite3 *db = sqlite->writer;
	const struct store_entry *entry = &row->entry;
	SCOPED(sql_statement_release)
	sqlite3_stmt *insert = sql_prepare(
		db,
		"INSERT INTO snapshot (kind, start_ns, end_ns, received_ns, samples, bytes, source,"
		" mark, dictionary, id, host, name, reason) VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?)",
		SQL_NUMBERS(entry->kind, entry->start, entry->end, entry->received, entry->samples,
			    entry->bytes, row->source, row->mark, row->dictionary),
		err);
	SCOPED(sql_statement_release)
	sqlite3_stmt *file =
		sql_prepare(db, "INSERT INTO file VALUES (last_insert_rowid(), ?)", NULL, 0, err);
	if (!insert || !file)
		return false;
	bind_bytes(insert, 10, entry->id, sizeof(entry->id));
	sqlite3_bind_text(insert, 11, entry->host, -1, SQLITE_STATIC);
	sqlite3_bind_text(insert, 12, row->name, -1, SQLITE_STATIC);
	sqlite3_bind_text(insert, 13, row->reason, -1, SQLITE_STATIC);
	bind_bytes(file, 1, row->data, row->size);
	sqlite->status.snapshots++;
	sqlite->status.named += *row->name != 0;
	sqlite->status.named_bytes += *row->name ? entry->bytes : 0;
	return step(db, insert, err) && step(db, file, err);
}

static bool add(struct sqlite_engine *sqlite, const struct engine_chunk *chunk,
		struct engine_snapshot *row, int64_t now, struct error *err)
{
	int64_t bytes = (int64_t)(row->size + (chunk ? chunk->size : 0));
	return (!*row->name || sqlite_make_named_room(sqlite, row->entry.bytes, err)) &&
	       sqlite_make_room(sqlite, bytes, now - DISPLACE_AGE, err) &&
	       (!chunk || insert_chunk(sqlite->writer, chunk, err)) &&
	       insert_snapshot(sqlite, row, err);
}

// One transaction, so that nothing old is removed unless the new ones are stored.
bool sqlite_write(struct engine *engine, const struct engine_chunk *chunk,
		  struct engine_snapshot *snapshots, size_t count, int64_t now, struct error *err)
{
	struct sqlite_engine *sqlite = sqlite_of(engine);
	bool ok = sqlite_begin(sqlite, err), any = false;
	sqlite->in_use = MAX(sqlite->in_use, snapshots[0].dictionary);
	for (struct engine_snapshot *row = snapshots; ok && row < snapshots + count; row++) {
		ok = is_new(sqlite->writer, row, err) &&
		     (!row->added || add(sqlite, any ? NULL : chunk, row, now, err));
		any |= row->added;
	}
	ok = sqlite_commit(sqlite, ok, err);
	if (any)
		sqlite->status.full = !ok && err->code == ENOSPC;
	sqlite_unlock(sqlite);
	return ok;
}

static bool insert_rollup(struct sqlite_engine *sqlite, const struct engine_rollup *row,
			  struct error *err)
{
	sqlite3 *db = sqlite->writer;
	const int64_t key[] = { row->tier, row->start, row->source, row->digest };
	if (!sqlite_make_room(sqlite, (int64_t)(row->outline_size + row->stacks_size), 0, err) ||
	    !sql_number(db,
			"UPDATE bucket SET rolled = digest"
			" WHERE tier = ? AND start_ns = ? AND source = ? AND digest = ?",
			key, ARRAY_SIZE(key), NULL, err))
		return false;
	if (!sqlite3_changes(db))
		return true; // Its snapshots have changed meanwhile.
	SCOPED(sql_statement_release)
	sqlite3_stmt *insert = sql_prepare(db, "INSERT OR REPLACE INTO rollup VALUES (?,?,?,?,?,?)",
					   key, ARRAY_SIZE(key), err);
	bind_bytes(insert, 5, row->outline, row->outline_size);
	bind_bytes(insert, 6, row->stacks, row->stacks_size);
	return step(db, insert, err);
}

bool sqlite_write_rollups(struct engine *engine, const struct engine_rollup *rollups, size_t count,
			  struct error *err)
{
	struct sqlite_engine *sqlite = sqlite_of(engine);
	bool ok = sqlite_begin(sqlite, err);
	for (size_t i = 0; ok && i < count; i++)
		ok = insert_rollup(sqlite, &rollups[i], err);
	ok = sqlite_commit(sqlite, ok, err);
	sqlite_unlock(sqlite);
	return ok;
}

static bool remove_named(struct sqlite_engine *sqlite, const char *name, struct error *err)
{
	SCOPED(sql_statement_release)
	sqlite3_stmt *removal = sql_prepare(
		sqlite->writer, "DELETE FROM snapshot WHERE name != '' AND name = ?", NULL, 0, err);
	sqlite3_bind_text(removal, 1, name, -1, SQLITE_STATIC);
	if (!step(sqlite->writer, removal, err))
		return false;
	int removed = sqlite3_changes(sqlite->writer);
	sqlite->status.snapshots -= removed;
	return removed ? sqlite_count_named(sqlite, err)
		       : error_set(err, ENOENT, ENGINE_NO_SUCH_NAME, name);
}

bool sqlite_remove_named(struct engine *engine, const char *name, struct error *err)
{
	struct sqlite_engine *sqlite = sqlite_of(engine);
	bool ok = sqlite_begin(sqlite, err) && remove_named(sqlite, name, err);
	ok = sqlite_commit(sqlite, ok, err);
	sqlite_unlock(sqlite);
	return ok;
}

static bool insert_note(sqlite3 *db, const struct store_note *note, struct error *err)
{
	SCOPED(sql_statement_release)
	sqlite3_stmt *insert = sql_prepare(db,
					   "INSERT INTO note VALUES (?3,?4,?1,?2,?5) ON CONFLICT DO"
					   " UPDATE SET written_ns = ?1, expires_ns = ?2, data = ?5"
					   " WHERE written_ns <= ?1",
					   SQL_NUMBERS(note->written, note->expires), err);
	sqlite3_bind_text(insert, 3, note->topic, -1, SQLITE_STATIC);
	sqlite3_bind_text(insert, 4, note->key, -1, SQLITE_STATIC);
	bind_bytes(insert, 5, note->data, note->size);
	return step(db, insert, err);
}

bool sqlite_put_note(struct engine *engine, const struct store_note *note, struct error *err)
{
	struct sqlite_engine *sqlite = sqlite_of(engine);
	bool ok = sqlite_begin(sqlite, err) && insert_note(sqlite->writer, note, err);
	ok = sqlite_commit(sqlite, ok, err);
	sqlite_unlock(sqlite);
	return ok;
}
