// Reading the SQLite engine. No transaction is open while a visitor does long work: it would keep
// the write-ahead log from being reused, which would then grow for as long as the query took.
#include <errno.h>

#include "base/text.h"
#include "tools/collector/store/sqlite/state.h"

#define PAGE_ROWS 256
#define LONG_ROW HOUR // Longer snapshots are few, and are found by their length.

#define ROW_COLUMNS                                                                          \
	"seq, start_ns, end_ns, received_ns, samples, bytes, id, host, kind, source, mark, " \
	"dictionary"

// A connection with one statement, which can be run many times.
struct reader {
	sqlite3 *db;
	sqlite3_stmt *select;
	int step;
	struct buf data;
};

static bool reader_init(struct reader *reader, struct engine *engine, const char *text,
			const int64_t *numbers, size_t count, struct error *err)
{
	*reader = (struct reader){ sql_open(sqlite_of(engine)->path, SQLITE_OPEN_READONLY, err),
				   .step = SQLITE_DONE };
	return reader->db && (reader->select = sql_prepare(reader->db, text, numbers, count, err));
}

static void reader_deinit(struct reader *reader)
{
	sqlite3_finalize(reader->select);
	sqlite3_close(reader->db);
	buf_deinit(&reader->data);
}

static bool next(struct reader *reader)
{
	return (reader->step = sqlite3_step(reader->select)) == SQLITE_ROW;
}

// Ends the statement's transaction. Fails if its last step did.
static bool rest(struct reader *reader, struct error *err)
{
	bool ok = reader->step == SQLITE_ROW || reader->step == SQLITE_DONE ||
		  sql_fail(reader->db, err);
	sqlite3_reset(reader->select);
	return ok;
}

static int64_t number(const struct reader *reader, int column)
{
	return sqlite3_column_int64(reader->select, column);
}

static const char *text(const struct reader *reader, int column)
{
	const char *value = (const char *)sqlite3_column_text(reader->select, column);
	return value ? value : "";
}

// Appends it to reader->data.
static void copy_bytes(struct reader *reader, int column)
{
	const void *data = sqlite3_column_blob(reader->select, column);
	buf_append(&reader->data, data, (size_t)sqlite3_column_bytes(reader->select, column));
}

struct listed {
	struct engine_snapshot row;
	int64_t seq;
};

static struct listed read_row(const struct reader *r)
{
	struct listed one = {
		.row = { .entry = { .kind = MIN((unsigned)number(r, 8), PROFILE_MERGED),
				    .start = number(r, 1),
				    .end = number(r, 2),
				    .received = number(r, 3),
				    .samples = number(r, 4),
				    .bytes = number(r, 5) },
			 .name = "",
			 .reason = "",
			 .source = number(r, 9),
			 .mark = number(r, 10),
			 .dictionary = number(r, 11) },
		.seq = number(r, 0)
	};
	const void *id = sqlite3_column_blob(r->select, 6);
	if (id && sqlite3_column_bytes(r->select, 6) == PROFILE_ID_BYTES)
		memcpy(one.row.entry.id, id, PROFILE_ID_BYTES);
	text_copy(one.row.entry.host, sizeof(one.row.entry.host), text(r, 7));
	return one;
}

typedef bool listed_visitor(void *context, struct listed *one, struct error *err);

#define WALK(index, condition)                                                 \
	"SELECT " ROW_COLUMNS " FROM snapshot INDEXED BY " index               \
	" WHERE kind = ?1 AND start_ns >= ?5 AND start_ns < ?2" condition      \
	" AND (start_ns > ?5 OR seq > ?6) AND (end_ns > ?3 OR start_ns >= ?3)" \
	" ORDER BY start_ns, seq LIMIT ?4"

static bool walk_pages(struct reader *reader, const struct engine_scan *scan, int64_t from,
		       int64_t to, listed_visitor *visit, void *context, struct error *err)
{
	SCOPED(map_deinit) struct map sources = { 0 };
	for (size_t i = 0; i < scan->source_count; i++)
		map_put(&sources, (uint64_t)scan->sources[i], 1);
	SCOPED(mem_release) struct listed *page = mem_zeroed(PAGE_ROWS, sizeof(*page));
	sqlite3_bind_int64(reader->select, 2, to);
	int64_t seq = 0;
	for (size_t count = PAGE_ROWS; count == PAGE_ROWS;) {
		sqlite3_bind_int64(reader->select, 5, from);
		sqlite3_bind_int64(reader->select, 6, seq);
		for (count = 0; next(reader); count++) {
			page[count] = read_row(reader);
			from = page[count].row.entry.start;
			seq = page[count].seq;
		}
		if (!rest(reader, err))
			return false;
		for (struct listed *one = page; one < page + count; one++)
			if ((!scan->sources || map_get(&sources, (uint64_t)one->row.source)) &&
			    !visit(context, one, err))
				return false;
	}
	return true;
}

// One snapshot from a clock that jumped must not make every query walk the whole table.
static bool walk(struct engine *engine, enum profile_kind kind, const struct engine_scan *scan,
		 listed_visitor *visit, void *context, struct error *err)
{
	const int64_t numbers[] = { kind, scan->to, scan->since, PAGE_ROWS, 0, 0, LONG_ROW };
	SCOPED(reader_deinit) struct reader usual;
	int64_t longest;
	if (!reader_init(&usual, engine, WALK("snapshot_by_start", ""), numbers, 4, err) ||
	    !sql_number(usual.db,
			"SELECT max(end_ns - start_ns) FROM snapshot"
			" WHERE kind = ? AND end_ns - start_ns <= ?",
			SQL_NUMBERS(kind, LONG_ROW), &longest, err))
		return false;
	int64_t near = MAX(scan->from, MAX(scan->since, 0) - longest);
	if (near > scan->from) {
		SCOPED(reader_deinit) struct reader rare;
		if (!reader_init(&rare, engine,
				 WALK("snapshot_by_length", " AND end_ns - start_ns > ?7"), numbers,
				 ARRAY_SIZE(numbers), err) ||
		    !walk_pages(&rare, scan, scan->from, MIN(near, scan->to), visit, context, err))
			return false;
	}
	return walk_pages(&usual, scan, near, scan->to, visit, context, err);
}

struct listing {
	store_entry_visitor *visit;
	void *context;
};

static bool list_one(void *context, struct listed *one, struct error *err)
{
	struct listing *listing = context;
	return listing->visit(listing->context, &one->row.entry, err);
}

bool sqlite_list(struct engine *engine, enum profile_kind kind, int64_t since, int64_t until,
		 store_entry_visitor *visit, void *context, struct error *err)
{
	return walk(engine, kind, &(struct engine_scan){ 0, until, since }, list_one,
		    &(struct listing){ visit, context }, err);
}

struct scanning {
	struct reader *files;
	engine_snapshot_visitor *visit;
	void *context;
};

static bool scan_one(void *context, struct listed *one, struct error *err)
{
	struct scanning *scanning = context;
	struct reader *files = scanning->files;
	// With the mark, since a row that retention has taken may have left its `seq` to another.
	sqlite3_bind_int64(files->select, 1, one->seq);
	sqlite3_bind_int64(files->select, 2, one->row.mark);
	bool found = next(files);
	files->data.size = 0;
	if (found)
		copy_bytes(files, 0);
	one->row.data = files->data.data;
	one->row.size = files->data.size;
	return rest(files, err) && (!found || scanning->visit(scanning->context, &one->row, err));
}

bool sqlite_scan(struct engine *engine, const struct engine_scan *scan,
		 engine_snapshot_visitor *visit, void *context, struct error *err)
{
	SCOPED(reader_deinit) struct reader files;
	return reader_init(
		       &files, engine,
		       "SELECT data FROM snapshot JOIN file USING (seq) WHERE seq = ? AND mark = ?",
		       NULL, 0, err) &&
	       walk(engine, PROFILE_REGULAR, scan, scan_one,
		    &(struct scanning){ &files, visit, context }, err);
}

bool sqlite_get(struct engine *engine, const uint8_t id[PROFILE_ID_BYTES],
		engine_snapshot_visitor *visit, void *context, struct error *err)
{
	SCOPED(reader_deinit) struct reader reader;
	if (!reader_init(&reader, engine,
			 "SELECT " ROW_COLUMNS ", data FROM snapshot JOIN file USING (seq)"
			 " WHERE id = ?",
			 NULL, 0, err))
		return false;
	sqlite3_bind_blob(reader.select, 1, id, PROFILE_ID_BYTES, SQLITE_STATIC);
	if (!next(&reader))
		return rest(&reader, err) && error_set(err, ENOENT, "no snapshot has this id");
	struct engine_snapshot row = read_row(&reader).row;
	copy_bytes(&reader, 12);
	row.data = reader.data.data;
	row.size = reader.data.size;
	return rest(&reader, err) && visit(context, &row, err);
}

bool sqlite_tally(struct engine *engine, int tier, int64_t from, int64_t to, engine_tally_list *out,
		  struct error *err)
{
	SCOPED(reader_deinit) struct reader r;
	if (!reader_init(&r, engine,
			 "SELECT source, start_ns, digest, first_ns, last_ns, received_ns,"
			 " rolled = digest, expiring FROM bucket"
			 " WHERE tier = ? AND start_ns >= ? AND start_ns < ?",
			 SQL_NUMBERS(tier, from, to), err))
		return false;
	while (next(&r))
		vec_push(out, (struct engine_tally){ number(&r, 0), number(&r, 1), number(&r, 2),
						     number(&r, 3), number(&r, 4), number(&r, 5),
						     number(&r, 6), number(&r, 7) });
	return rest(&r, err);
}

#define ROLLUP_KEY " FROM rollup WHERE tier = ? AND start_ns = ? AND source = ? AND digest = ?"

bool sqlite_read_rollups(struct engine *engine, int tier, const struct engine_tally *tallies,
			 size_t count, enum engine_part part, engine_rollup_visitor *visit,
			 void *context, struct error *err)
{
	SCOPED(reader_deinit) struct reader reader;
	if (!reader_init(&reader, engine,
			 part == ENGINE_STACKS ? "SELECT stacks" ROLLUP_KEY
					       : "SELECT outline" ROLLUP_KEY,
			 SQL_NUMBERS(tier), err))
		return false;
	for (const struct engine_tally *tally = tallies; tally < tallies + count; tally++) {
		sqlite3_bind_int64(reader.select, 2, tally->start);
		sqlite3_bind_int64(reader.select, 3, tally->source);
		sqlite3_bind_int64(reader.select, 4, tally->digest);
		bool found = next(&reader);
		reader.data.size = 0;
		if (found)
			copy_bytes(&reader, 0);
		struct engine_rollup row = { tier, tally->source, tally->start, tally->digest };
		*(part == ENGINE_STACKS ? &row.stacks : &row.outline) = reader.data.data;
		*(part == ENGINE_STACKS ? &row.stacks_size : &row.outline_size) = reader.data.size;
		if (!rest(&reader, err) || (found && !visit(context, &row, err)))
			return false;
	}
	return true;
}

bool sqlite_read_chunks(struct engine *engine, int64_t dictionary, int64_t after,
			engine_chunk_visitor *visit, void *context, struct error *err)
{
	SCOPED(reader_deinit) struct reader reader;
	if (!reader_init(&reader, engine,
			 "SELECT number, data FROM chunk WHERE dictionary = ?1 AND number > ?3"
			 " ORDER BY number LIMIT ?2",
			 SQL_NUMBERS(dictionary, PAGE_ROWS), err))
		return false;
	for (size_t count = PAGE_ROWS; count == PAGE_ROWS;) {
		sqlite3_bind_int64(reader.select, 3, after);
		for (count = 0; next(&reader); count++) {
			struct engine_chunk row = { dictionary, after = number(&reader, 0),
						    .data = sqlite3_column_blob(reader.select, 1) };
			row.size = (size_t)sqlite3_column_bytes(reader.select, 1);
			if (!visit(context, &row, err))
				return false;
		}
		if (!rest(&reader, err))
			return false;
	}
	return true;
}

bool sqlite_last_dictionary(struct engine *engine, int64_t *id, struct error *err)
{
	// One that no snapshot refers to may be half removed, and so is not worth going on with.
	SCOPED(reader_deinit) struct reader reader;
	if (!reader_init(&reader, engine, "SELECT max(dictionary) FROM snapshot", NULL, 0, err))
		return false;
	*id = next(&reader) ? number(&reader, 0) : 0;
	return rest(&reader, err);
}

bool sqlite_list_named(struct engine *engine, const char *name, int64_t since, int64_t until,
		       store_entry_visitor *visit, void *context, struct error *err)
{
	SCOPED(reader_deinit) struct reader reader;
	if (!reader_init(&reader, engine,
			 "SELECT " ROW_COLUMNS " FROM snapshot INDEXED BY named_by_name"
			 " WHERE name != '' AND name = ?4 AND seq < ?1 AND start_ns < ?3"
			 " AND (end_ns > ?2 OR start_ns >= ?2) ORDER BY seq DESC LIMIT 1",
			 SQL_NUMBERS(INT64_MAX, since, until), err))
		return false;
	sqlite3_bind_text(reader.select, 4, name, -1, SQLITE_STATIC);
	while (next(&reader)) {
		struct listed one = read_row(&reader);
		sqlite3_reset(reader.select);
		sqlite3_bind_int64(reader.select, 1, one.seq);
		if (!visit(context, &one.row.entry, err))
			return false;
	}
	return rest(&reader, err);
}

// The visitors of the last two do run in a transaction, which is short as the rows are few.

bool sqlite_list_names(struct engine *engine, int64_t limit, store_name_visitor *visit,
		       void *context, struct error *err)
{
	static const char select[] =
		"SELECT name, reason, first, last, received_ns, n, all_samples, all_bytes FROM"
		" (SELECT max(seq) seq, min(start_ns) first, max(end_ns) last, count(*) n,"
		"  total(samples) all_samples, sum(bytes) all_bytes FROM snapshot"
		"  WHERE name != '' GROUP BY name ORDER BY 1 DESC LIMIT ?)"
		" JOIN snapshot USING (seq) ORDER BY seq DESC";
	SCOPED(reader_deinit) struct reader r;
	if (!reader_init(&r, engine, select, SQL_NUMBERS(limit), err))
		return false;
	while (next(&r)) {
		struct store_name name = { text(&r, 0),	  text(&r, 1),	 number(&r, 2),
					   number(&r, 3), number(&r, 4), number(&r, 5),
					   number(&r, 6), number(&r, 7) };
		if (!visit(context, &name, err))
			return false;
	}
	return rest(&r, err);
}

bool sqlite_list_notes(struct engine *engine, const char *topic, int64_t now,
		       store_note_visitor *visit, void *context, struct error *err)
{
	SCOPED(reader_deinit) struct reader r;
	if (!reader_init(&r, engine,
			 "SELECT key, written_ns, expires_ns, data FROM note"
			 " WHERE topic = ?2 AND expires_ns > ?1 ORDER BY key",
			 SQL_NUMBERS(now), err))
		return false;
	sqlite3_bind_text(r.select, 2, topic, -1, SQLITE_STATIC);
	while (next(&r)) {
		struct store_note note = { topic, text(&r, 0), number(&r, 1), number(&r, 2),
					   sqlite3_column_blob(r.select, 3) };
		note.size = (size_t)sqlite3_column_bytes(r.select, 3);
		if (!visit(context, &note, err))
			return false;
	}
	return rest(&r, err);
}
