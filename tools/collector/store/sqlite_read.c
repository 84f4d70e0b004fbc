// Reading the SQLite store. No transaction is open while a visitor runs: a long one would keep the
// write-ahead log from being reused, and it would grow for as long as the query took.
#include "tools/collector/store/sqlite_store.h"

#include <errno.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "profile/snapshot.h"

#define PAGE_ROWS 64

struct walk {
	sqlite3 *db;
	enum profile_kind kind;
	int64_t since, until;
	int64_t after_start, after_seq; // The last row that was read.
	struct store_entry *page; // Of PAGE_ROWS. On the stack, it would outgrow a stack copy.
	size_t count;
};

#define ENTRY_COLUMNS "seq, start_ns, end_ns, received_ns, samples, bytes, id, host, kind"

static const char *column_text(sqlite3_stmt *row, int column)
{
	const char *text = (const char *)sqlite3_column_text(row, column);
	return text ? text : "";
}

static void read_entry(sqlite3_stmt *row, struct store_entry *entry)
{
	*entry = (struct store_entry){ .start = sqlite3_column_int64(row, 1),
				       .end = sqlite3_column_int64(row, 2),
				       .received = sqlite3_column_int64(row, 3),
				       .samples = sqlite3_column_int64(row, 4),
				       .bytes = sqlite3_column_int64(row, 5) };
	const void *id = sqlite3_column_blob(row, 6);
	if (id && sqlite3_column_bytes(row, 6) == sizeof(entry->id))
		memcpy(entry->id, id, sizeof(entry->id));
	text_copy(entry->host, sizeof(entry->host), column_text(row, 7));
	entry->kind = MIN((unsigned)sqlite3_column_int(row, 8), PROFILE_MERGED);
}

static bool read_page(struct walk *walk, struct error *err)
{
	SCOPED(sql_statement_release)
	sqlite3_stmt *select =
		sql_prepare(walk->db,
			    "SELECT " ENTRY_COLUMNS " FROM snapshot INDEXED BY snapshot_by_start"
			    " WHERE kind = ?1 AND start_ns >= ?2 AND start_ns < ?4"
			    " AND (start_ns > ?2 OR seq > ?3) AND (end_ns > ?5 OR start_ns >= ?5)"
			    " ORDER BY start_ns, seq LIMIT ?6",
			    SQL_NUMBERS(walk->kind, walk->after_start, walk->after_seq, walk->until,
					walk->since, PAGE_ROWS),
			    err);
	if (!select)
		return false;
	int step;
	for (walk->count = 0; (step = sqlite3_step(select)) == SQLITE_ROW; walk->count++) {
		struct store_entry *entry = &walk->page[walk->count];
		read_entry(select, entry);
		walk->after_start = entry->start;
		walk->after_seq = sqlite3_column_int64(select, 0);
	}
	return step == SQLITE_DONE || sql_fail(walk->db, err);
}

static bool walk_entries(sqlite3 *db, enum profile_kind kind, int64_t since, int64_t until,
			 store_entry_visitor *visit, void *context, struct error *err)
{
	int64_t longest;
	if (!sql_number(db, "SELECT max(end_ns - start_ns) FROM snapshot WHERE kind = ?",
			SQL_NUMBERS(kind), &longest, err))
		return false;
	SCOPED(mem_release) struct store_entry *page = mem_zeroed(PAGE_ROWS, sizeof(*page));
	struct walk walk = { db, kind, since, until, MAX(since, 0) - longest, .page = page };
	do {
		if (!read_page(&walk, err))
			return false;
		for (size_t i = 0; i < walk.count; i++)
			if (!visit(context, &walk.page[i], err))
				return false;
	} while (walk.count == PAGE_ROWS);
	return true;
}

bool store_list(struct store *store, enum profile_kind kind, int64_t since, int64_t until,
		store_entry_visitor *visit, void *context, struct error *err)
{
	SCOPED(sql_release) sqlite3 *db = sql_open(store->path, SQLITE_OPEN_READONLY, err);
	return db && walk_entries(db, kind, since, until, visit, context, err);
}

static bool read_file(sqlite3 *db, const uint8_t id[PROFILE_ID_BYTES], struct buf *out,
		      struct error *err)
{
	SCOPED(sql_statement_release)
	sqlite3_stmt *select = sql_prepare(
		db, "SELECT data FROM snapshot JOIN file USING (seq) WHERE id = ?", NULL, 0, err);
	if (!select)
		return false;
	sqlite3_bind_blob(select, 1, id, PROFILE_ID_BYTES, SQLITE_STATIC);
	int step = sqlite3_step(select);
	if (step != SQLITE_ROW)
		return step == SQLITE_DONE ? error_set(err, ENOENT, "no snapshot has this id")
					   : sql_fail(db, err);
	const void *data = sqlite3_column_blob(select, 0);
	buf_append(out, data, (size_t)sqlite3_column_bytes(select, 0));
	return true;
}

bool store_get(struct store *store, const uint8_t id[PROFILE_ID_BYTES], struct buf *out,
	       struct error *err)
{
	SCOPED(sql_release) sqlite3 *db = sql_open(store->path, SQLITE_OPEN_READONLY, err);
	return db && read_file(db, id, out, err);
}

struct scan {
	sqlite3 *db;
	store_profile_visitor *visit;
	void *context;
};

static struct profile *stand_in(const struct store_entry *entry, const char *why)
{
	log_every(MINUTE, LOG_LEVEL_WARNING, "a stored snapshot of %s cannot be read: %s",
		  entry->host, why);
	struct profile *profile = profile_create();
	profile->start = entry->start;
	profile->end = entry->end;
	profile->labels = profile_label_with(profile, 0, "host", entry->host);
	profile_add_loss(profile, "unreadable_snapshots", 1);
	return profile;
}

static bool scan_entry(void *context, const struct store_entry *entry, struct error *err)
{
	struct scan *scan = context;
	SCOPED(buf_deinit) struct buf data = { 0 };
	if (!read_file(scan->db, entry->id, &data, err))
		return err->code == ENOENT; // Retention took it meanwhile.
	SCOPED(profile_release)
	struct profile *profile = snapshot_decode(data.data, data.size, STORE_MAX_DECODED, err);
	if (!profile)
		profile = stand_in(entry, err->text);
	return scan->visit(scan->context, profile, err);
}

bool store_scan(struct store *store, int64_t since, int64_t until, store_profile_visitor *visit,
		void *context, struct error *err)
{
	SCOPED(sql_release) sqlite3 *db = sql_open(store->path, SQLITE_OPEN_READONLY, err);
	struct scan scan = { db, visit, context };
	return db && walk_entries(db, PROFILE_REGULAR, since, until, scan_entry, &scan, err);
}

static bool walk_named(sqlite3 *db, const char *name, int64_t since, int64_t until,
		       store_entry_visitor *visit, void *context, struct error *err)
{
	SCOPED(sql_statement_release)
	sqlite3_stmt *select =
		sql_prepare(db,
			    "SELECT " ENTRY_COLUMNS " FROM snapshot INDEXED BY named_by_name"
			    " WHERE name != '' AND name = ?4 AND seq < ?1 AND start_ns < ?3"
			    " AND (end_ns > ?2 OR start_ns >= ?2) ORDER BY seq DESC LIMIT 1",
			    SQL_NUMBERS(INT64_MAX, since, until), err);
	if (!select)
		return false;
	sqlite3_bind_text(select, 4, name, -1, SQLITE_STATIC);
	int step;
	while ((step = sqlite3_step(select)) == SQLITE_ROW) {
		struct store_entry entry;
		read_entry(select, &entry);
		int64_t seq = sqlite3_column_int64(select, 0);
		sqlite3_reset(select);
		sqlite3_bind_int64(select, 1, seq);
		if (!visit(context, &entry, err))
			return false;
	}
	return step == SQLITE_DONE || sql_fail(db, err);
}

bool store_list_named(struct store *store, const char *name, int64_t since, int64_t until,
		      store_entry_visitor *visit, void *context, struct error *err)
{
	SCOPED(sql_release) sqlite3 *db = sql_open(store->path, SQLITE_OPEN_READONLY, err);
	return db && walk_named(db, name, since, until, visit, context, err);
}

bool store_scan_named(struct store *store, const char *name, int64_t since, int64_t until,
		      store_profile_visitor *visit, void *context, struct error *err)
{
	SCOPED(sql_release) sqlite3 *db = sql_open(store->path, SQLITE_OPEN_READONLY, err);
	struct scan scan = { db, visit, context };
	return db && walk_named(db, name, since, until, scan_entry, &scan, err);
}

static bool widen(void *context, const struct store_entry *entry, struct error *err)
{
	(void)err;
	struct store_name *range = context;
	range->start = range->snapshots++ ? MIN(range->start, entry->start) : entry->start;
	range->end = MAX(range->end, entry->end);
	return true;
}

bool store_named_range(struct store *store, const char *name, int64_t *start, int64_t *end,
		       struct error *err)
{
	struct store_name range = { 0 };
	if (!store_list_named(store, name, 0, INT64_MAX, widen, &range, err))
		return false;
	*start = range.start;
	*end = range.end;
	return range.snapshots || error_set(err, ENOENT, STORE_NO_SUCH_NAME, name);
}

// This visitor does run in a transaction, which the limit keeps short.
bool store_list_names(struct store *store, int64_t limit, store_name_visitor *visit, void *context,
		      struct error *err)
{
	static const char text[] =
		"SELECT name, reason, first, last, received_ns, n, all_samples, all_bytes FROM"
		" (SELECT max(seq) seq, min(start_ns) first, max(end_ns) last, count(*) n,"
		"  total(samples) all_samples, sum(bytes) all_bytes FROM snapshot"
		"  WHERE name != '' GROUP BY name ORDER BY 1 DESC LIMIT ?)"
		" JOIN snapshot USING (seq) ORDER BY seq DESC";
	SCOPED(sql_release) sqlite3 *db = sql_open(store->path, SQLITE_OPEN_READONLY, err);
	SCOPED(sql_statement_release)
	sqlite3_stmt *row = db ? sql_prepare(db, text, SQL_NUMBERS(limit), err) : NULL;
	if (!row)
		return false;
	int step;
	while ((step = sqlite3_step(row)) == SQLITE_ROW) {
		struct store_name name = { .name = column_text(row, 0),
					   .reason = column_text(row, 1),
					   .start = sqlite3_column_int64(row, 2),
					   .end = sqlite3_column_int64(row, 3),
					   .received = sqlite3_column_int64(row, 4),
					   .snapshots = sqlite3_column_int64(row, 5),
					   .samples = sqlite3_column_int64(row, 6),
					   .bytes = sqlite3_column_int64(row, 7) };
		if (!visit(context, &name, err))
			return false;
	}
	return step == SQLITE_DONE || sql_fail(db, err);
}
