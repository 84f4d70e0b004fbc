// Reads snapshots: first their entries, which are small, and then pages of their data.
#include "tools/collector/store/clickhouse/state.h"

#include <endian.h>
#include <errno.h>

#include "base/text.h"

#define STRETCH_ROWS 16384 // Entries that are read at once, unless one minute has more.
#define SHORT_RANGE (10 * MINUTE) // It is read at once.

struct id_halves id_split(const uint8_t id[PROFILE_ID_BYTES])
{
	return (struct id_halves){ (int64_t)le64toh(load_u64(id, 0)),
				   (int64_t)le64toh(load_u64(id, 1)) };
}

void entry_write(struct buf *out, const struct engine_snapshot *row)
{
	const struct store_entry *entry = &row->entry;
	buf_append(out, entry->id, sizeof(entry->id));
	const int64_t numbers[] = { entry->kind,     entry->start,   entry->end,
				    entry->received, entry->samples, entry->bytes };
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		row_add_number(out, numbers[i]);
	row_add_text(out, entry->host);
	row_add_number(out, row->source);
	row_add_number(out, row->mark);
	row_add_number(out, row->dictionary);
}

struct engine_snapshot entry_read(struct rows *rows)
{
	struct engine_snapshot row = { .name = "", .reason = "", .data = "" };
	struct store_entry *entry = &row.entry;
	cursor_copy(&rows->at, entry->id, sizeof(entry->id));
	uint64_t kind = (uint64_t)rows_number(rows);
	entry->kind = (enum profile_kind)MIN(kind, PROFILE_MERGED);
	int64_t *const numbers[] = { &entry->start, &entry->end, &entry->received, &entry->samples,
				     &entry->bytes };
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		*numbers[i] = rows_number(rows);
	text_copy(entry->host, sizeof(entry->host), rows_text(rows));
	row.source = rows_number(rows);
	row.mark = rows_number(rows);
	row.dictionary = rows_number(rows);
	return row;
}

char *sql_overlaps(int64_t since, int64_t until)
{
	return mem_printf("start_ns < %" PRId64 " AND (start_ns >= %" PRId64 " OR end_ns > %" PRId64
			  ")",
			  until, since, since);
}

// A walk over the entries that meet a condition, in order of their starts and ids.
struct walk {
	struct clickhouse *ch;
	const char *condition;
	bool with_named;
	bool (*take)(struct walk *walk, const struct engine_snapshot *row, int64_t slot,
		     int64_t size, struct error *err);
};

static char *walked_rows(const struct walk *walk, const char *columns, int64_t first, int64_t last)
{
	SCOPED(mem_release)
	char *where = mem_printf("start_ns >= %" PRId64 " AND start_ns <= %" PRId64 " AND %s",
				 first, last, walk->condition);
	if (!walk->with_named)
		return mem_printf("entries WHERE %s", where);
	return mem_printf("(SELECT slot, size, %s FROM entries WHERE %s UNION ALL"
			  " SELECT toInt64(0) AS slot, toInt64(0) AS size, %s FROM named WHERE %s "
			  "AND " NAMED_KEPT ")",
			  columns, where, columns, where);
}

static bool walk_stretch(struct walk *walk, int64_t first, int64_t last, struct error *err)
{
	SCOPED(rows_deinit) struct rows rows = { 0 };
	SCOPED(mem_release) char *from = walked_rows(walk, ENTRY_COLUMNS, first, last);
	if (!link_select(walk->ch->link, &rows, err,
			 "SELECT slot, size, " ENTRY_COLUMNS
			 " FROM %s ORDER BY start_ns, id_high, id_low, mark",
			 from))
		return false;
	while (rows_more(&rows)) {
		int64_t slot = rows_number(&rows), size = rows_number(&rows);
		struct engine_snapshot row = entry_read(&rows);
		if (!rows_check(&rows, err) || !walk->take(walk, &row, slot, size, err))
			return false;
	}
	return true;
}

// Rows that start before `since` are wanted only if they end after it. With LIMIT, old servers
// would sort the whole rest of the range for each page.
static bool walk_range(struct walk *walk, int64_t from, int64_t since, int64_t to,
		       struct error *err)
{
	from = MAX(from, 0);
	if (to <= from)
		return true;
	if (to - from <= SHORT_RANGE)
		return walk_stretch(walk, from, to - 1, err);
	SCOPED(mem_release) char *slots = NULL;
	if (from < since && !walk->with_named &&
	    !(slots = clickhouse_slots_reaching(walk->ch, since, err)))
		return false;
	SCOPED(rows_deinit) struct rows minutes = { 0 };
	SCOPED(mem_release) char *rows = walked_rows(walk, "start_ns", from, to - 1);
	if (!link_select(walk->ch->link, &minutes, err,
			 "SELECT min(start_ns) AS earliest, max(start_ns), count() FROM %s%s%s"
			 " GROUP BY intDiv(start_ns, %" PRId64 ") ORDER BY earliest",
			 rows, slots ? " AND " : "", slots ? slots : "", MINUTE))
		return false;
	int64_t first = 0;
	for (uint64_t count = 0; rows_more(&minutes);) {
		int64_t earliest = rows_number(&minutes), last = rows_number(&minutes);
		first = count ? first : earliest;
		count += (uint64_t)rows_number(&minutes);
		if (!rows_check(&minutes, err))
			return false;
		if (count < STRETCH_ROWS && rows_more(&minutes))
			continue;
		if (!walk_stretch(walk, first, last, err))
			return false;
		count = 0;
	}
	return true;
}

struct listing {
	struct walk walk;
	store_entry_visitor *visit;
	void *context;
	bool any;
	uint8_t last[PROFILE_ID_BYTES];
};

static bool list_one(struct walk *walk, const struct engine_snapshot *row, int64_t slot,
		     int64_t size, struct error *err)
{
	(void)slot;
	(void)size;
	struct listing *listing = (struct listing *)walk;
	if (listing->any && memcmp(listing->last, row->entry.id, PROFILE_ID_BYTES) == 0)
		return true;
	listing->any = true;
	memcpy(listing->last, row->entry.id, PROFILE_ID_BYTES);
	return listing->visit(listing->context, &row->entry, err);
}

bool clickhouse_list(struct engine *engine, enum profile_kind kind, int64_t since, int64_t until,
		     store_entry_visitor *visit, void *context, struct error *err)
{
	SCOPED(mem_release) char *overlaps = sql_overlaps(since, until);
	SCOPED(mem_release) char *condition = mem_printf("kind = %d AND %s", kind, overlaps);
	struct listing listing = { { clickhouse_of(engine), condition, kind != PROFILE_REGULAR,
				     list_one },
				   visit,
				   context };
	return walk_range(&listing.walk, 0, since, until, err);
}

struct wanted {
	struct engine_snapshot row;
	int64_t slot;
	bool found;
};

struct reading {
	struct walk walk;
	engine_snapshot_visitor *visit;
	void *context;
	VEC(struct wanted) page;
	int64_t bytes;
	size_t left, visited; // It stops after `left` rows.
};

static void reading_deinit(struct reading *reading)
{
	vec_free(&reading->page);
}

static uint64_t payload_key(int64_t source, int64_t start, int64_t mark)
{
	return hash_bytes((const int64_t[]){ source, start, mark }, 3 * sizeof(int64_t));
}

// The condition that a table's row may be of the page.
static char *page_condition(const struct reading *reading)
{
	SCOPED(number_list_deinit) number_list slots = { 0 }, sources = { 0 }, marks = { 0 };
	vec_each(wanted, &reading->page) {
		vec_push(&slots, wanted->slot);
		vec_push(&sources, wanted->row.source);
		vec_push(&marks, wanted->row.mark);
	}
	SCOPED(mem_release)
	char *in_slots = sql_set(&slots), *in_sources = sql_set(&sources),
	     *in_marks = sql_set(&marks);
	return mem_printf("PREWHERE mark IN %s WHERE slot IN %s AND source IN %s"
			  " AND start_ns >= %" PRId64 " AND start_ns <= %" PRId64,
			  in_marks, in_slots, in_sources, reading->page.items[0].row.entry.start,
			  reading->page.items[reading->page.count - 1].row.entry.start);
}

// Marks the rows that a table has as found, and gives them `data`, which then lies in *rows.
static bool find_page(struct reading *reading, const char *table, const char *data,
		      struct rows *rows, struct error *err)
{
	SCOPED(mem_release) char *condition = page_condition(reading);
	if (!link_select(reading->walk.ch->link, rows, err,
			 "SELECT source, start_ns, mark, %s FROM %s %s" FOR_LARGE_ROWS, data, table,
			 condition))
		return false;
	SCOPED(map_deinit) struct map places = { 0 };
	while (rows_more(rows)) {
		int64_t source = rows_number(rows), start = rows_number(rows),
			mark = rows_number(rows);
		map_put(&places, payload_key(source, start, mark), rows->at.pos);
		rows_bytes(rows, &(size_t){ 0 });
	}
	if (!rows_check(rows, err))
		return false;
	vec_each(wanted, &reading->page) {
		struct engine_snapshot *row = &wanted->row;
		rows->at.pos =
			map_get(&places, payload_key(row->source, row->entry.start, row->mark));
		if (rows->at.pos && !wanted->found) {
			wanted->found = true;
			row->data = rows_bytes(rows, &row->size);
		}
	}
	return true;
}

// A row without data has either just been removed, or is damaged and is then visited empty.
static bool visit_page(struct reading *reading, struct error *err)
{
	SCOPED(rows_deinit) struct rows payloads = { 0 }, entries = { 0 };
	if (reading->page.count && !find_page(reading, "payloads", "data", &payloads, err))
		return false;
	bool whole = true;
	vec_each(wanted, &reading->page)
		whole &= wanted->found;
	if (!whole && !find_page(reading, "entries", "''", &entries, err))
		return false;
	vec_each(wanted, &reading->page) {
		reading->visited += wanted->found;
		if (wanted->found && !reading->visit(reading->context, &wanted->row, err))
			return false;
	}
	reading->page.count = 0;
	reading->bytes = 0;
	return true;
}

static bool read_one(struct walk *walk, const struct engine_snapshot *row, int64_t slot,
		     int64_t size, struct error *err)
{
	struct reading *reading = (struct reading *)walk;
	if (!reading->left)
		return true;
	reading->left--;
	vec_push(&reading->page, (struct wanted){ *row, slot });
	reading->bytes += MIN(MAX(size, 0), PAGE_BYTES);
	return (reading->page.count < PAGE_ROWS && reading->bytes < PAGE_BYTES) ||
	       visit_page(reading, err);
}

// With many sources, they are too many for a statement.
struct sifting {
	struct reading reading;
	struct map sources;
};

static bool sift_one(struct walk *walk, const struct engine_snapshot *row, int64_t slot,
		     int64_t size, struct error *err)
{
	const struct sifting *sifting = (struct sifting *)walk;
	return !map_get(&sifting->sources, (uint64_t)row->source) ||
	       read_one(walk, row, slot, size, err);
}

bool clickhouse_scan(struct engine *engine, const struct engine_scan *scan,
		     engine_snapshot_visitor *visit, void *context, struct error *err)
{
	if (scan->sources && !scan->source_count)
		return true;
	struct sifting sifting = { { { clickhouse_of(engine),
				       .take = scan->sources ? sift_one : read_one },
				     visit,
				     context,
				     .left = SIZE_MAX } };
	SCOPED(number_list_deinit) number_list sources = { 0 };
	for (size_t i = 0; scan->sources && i < scan->source_count; i++) {
		vec_push(&sources, scan->sources[i]);
		map_put(&sifting.sources, (uint64_t)scan->sources[i], 1);
	}
	SCOPED(mem_release) char *overlaps = sql_overlaps(scan->since, scan->to);
	SCOPED(mem_release)
	char *set = sources.count && sources.count <= PAGE_ROWS ? sql_set(&sources) : NULL;
	SCOPED(mem_release)
	char *condition = mem_printf("kind = %d AND %s%s%s", PROFILE_REGULAR, overlaps,
				     set ? " AND source IN " : "", set ? set : "");
	sifting.reading.walk.condition = condition;
	bool ok = walk_range(&sifting.reading.walk, scan->from, scan->since, scan->to, err) &&
		  visit_page(&sifting.reading, err);
	reading_deinit(&sifting.reading);
	map_deinit(&sifting.sources);
	return ok;
}

bool clickhouse_get(struct engine *engine, const uint8_t id[PROFILE_ID_BYTES],
		    engine_snapshot_visitor *visit, void *context, struct error *err)
{
	struct clickhouse *ch = clickhouse_of(engine);
	struct id_halves halves = id_split(id);
	bool found = false;
	if (!clickhouse_get_named(ch, halves, &found, visit, context, err))
		return false;
	if (found)
		return true;
	SCOPED(rows_deinit) struct rows starts = { 0 };
	if (!link_select(ch->link, &starts, err,
			 "SELECT DISTINCT start_ns FROM ids WHERE id_high = %" PRId64
			 " AND id_low = %" PRId64 " LIMIT 16",
			 halves.high, halves.low))
		return false;
	SCOPED(mem_release)
	char *condition =
		mem_printf("id_high = %" PRId64 " AND id_low = %" PRId64, halves.high, halves.low);
	SCOPED(reading_deinit)
	struct reading reading = { { ch, condition, .take = read_one }, visit, context, .left = 1 };
	while (reading.left && rows_more(&starts)) {
		int64_t start = rows_number(&starts);
		if (!walk_stretch(&reading.walk, start, start, err))
			return false;
	}
	return visit_page(&reading, err) &&
	       (reading.visited || error_set(err, ENOENT, "no snapshot has this id"));
}
