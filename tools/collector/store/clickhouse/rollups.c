// Tallies of buckets, and their rollups.
#include "tools/collector/store/clickhouse/state.h"

#define FEW_SOURCES 32 // Matching more against the index takes longer than reading their digests.

static uint64_t rollup_key(int64_t source, int64_t start, int64_t digest)
{
	return hash_bytes((const int64_t[]){ source, start, digest }, 3 * sizeof(int64_t));
}

static uint64_t key_of(const struct engine_tally *tally)
{
	return rollup_key(tally->source, tally->start, tally->digest);
}

static uint64_t read_key(struct rows *rows)
{
	int64_t source = rows_number(rows), start = rows_number(rows);
	return rollup_key(source, start, rows_number(rows));
}

static void encode(struct clickhouse *ch, const struct engine_rollup *rollups, size_t count,
		   struct buf *rows)
{
	HOLDING(&ch->census_lock);
	for (size_t i = 0; i < count; i++) {
		const struct engine_rollup *row = &rollups[i];
		const int64_t numbers[] = { slot_for_rollup(ch, row->received),
					    row->tier,
					    row->source,
					    row->start,
					    row->digest,
					    row->received,
					    (int64_t)row->outline_size,
					    (int64_t)row->stacks_size };
		for (size_t at = 0; at < ARRAY_SIZE(numbers); at++)
			row_add_number(rows, numbers[at]);
		row_add_bytes(rows, row->outline, row->outline_size);
		row_add_bytes(rows, row->stacks, row->stacks_size);
	}
}

bool clickhouse_write_rollups(struct engine *engine, const struct engine_rollup *rollups,
			      size_t count, struct error *err)
{
	struct clickhouse *ch = clickhouse_of(engine);
	SCOPED(buf_deinit) struct buf rows = { 0 };
	encode(ch, rollups, count, &rows);
	return link_insert(ch->link,
			   "rollups (slot, tier, source, start_ns, digest, received, outline_size, "
			   "stacks_size, outline, stacks)",
			   &rows, err);
}

// The first start of a bucket at or after a time.
static int64_t round_up(int64_t time, int64_t width)
{
	if (time <= 0)
		return 0;
	return time > INT64_MAX - width ? INT64_MAX : (time + width - 1) / width * width;
}

static int64_t read_horizon(struct clickhouse *ch)
{
	HOLDING(&ch->status_lock);
	return ch->horizon;
}

static uint64_t with_size(uint64_t sum, int64_t size)
{
	return MIN(sum + MIN((uint64_t)size, PAGE_BYTES) + 1, PAGE_BYTES);
}

// Maps each key to the sizes of its two parts, of all rows that have it. Neither is then 0.
static bool list_rolled(struct clickhouse *ch, int tier, int64_t from, int64_t to, struct map *keys,
			struct error *err)
{
	SCOPED(rows_deinit) struct rows rows = { 0 };
	if (!link_select(ch->link, &rows, err,
			 "SELECT source, start_ns, digest, outline_size, stacks_size FROM rollups"
			 " WHERE tier = %d AND start_ns >= %" PRId64 " AND start_ns < %" PRId64,
			 tier, from, to))
		return false;
	while (rows_more(&rows)) {
		uint64_t key = read_key(&rows), sizes = map_get(keys, key);
		uint64_t outline = with_size(sizes >> 32, rows_number(&rows));
		map_put(keys, key, outline << 32 | with_size((uint32_t)sizes, rows_number(&rows)));
	}
	return rows_check(&rows, err);
}

bool clickhouse_tally(struct engine *engine, int tier, int64_t from, int64_t to,
		      engine_tally_list *out, struct error *err)
{
	struct clickhouse *ch = clickhouse_of(engine);
	int64_t width = engine_width(tier), horizon = read_horizon(ch);
	from = round_up(from, width);
	to = round_up(to, width);
	SCOPED(rows_deinit) struct rows rows = { 0 };
	SCOPED(map_deinit) struct map rolled = { 0 };
	if (from >= to)
		return true;
	if (!link_select(ch->link, &rows, err,
			 "SELECT source, sum(mark), min(start_ns), max(end_ns), min(received), "
			 "max(received)"
			 " FROM entries WHERE kind = %d AND start_ns >= %" PRId64
			 " AND start_ns < %" PRId64 " GROUP BY source, intDiv(start_ns, %" PRId64
			 ")",
			 PROFILE_REGULAR, from, to, width) ||
	    (rows_more(&rows) && !list_rolled(ch, tier, from, to, &rolled, err)))
		return false;
	while (rows_more(&rows)) {
		struct engine_tally tally = { .source = rows_number(&rows) };
		tally.digest = rows_number(&rows);
		tally.first = rows_number(&rows);
		tally.last = rows_number(&rows);
		int64_t first_received = rows_number(&rows);
		tally.last_received = rows_number(&rows);
		if (!rows_check(&rows, err))
			return false;
		tally.start = tally.first - tally.first % width;
		uint64_t sizes = map_get(&rolled, key_of(&tally));
		tally.rolled = sizes;
		tally.sizes[ENGINE_OUTLINE] = (uint32_t)(sizes >> 32);
		tally.sizes[ENGINE_STACKS] = (uint32_t)sizes;
		// An old bucket whose rows came late is still whole.
		tally.expiring = tally.start < horizon && first_received < horizon + width;
		vec_push(out, tally);
	}
	return true;
}

struct reading {
	struct clickhouse *ch;
	int tier;
	enum engine_part part;
	engine_rollup_visitor *visit;
	void *context;
	struct map wanted; // Keys that have not been visited.
};

static const char *column_of(enum engine_part part)
{
	return part == ENGINE_OUTLINE ? "outline" : "stacks";
}

// The tallies are in order of their starts.
static bool select_rollups(const struct reading *reading, const struct engine_tally *tallies,
			   size_t count, struct rows *rows, struct error *err)
{
	SCOPED(number_list_deinit) number_list sources = { 0 }, digests = { 0 };
	SCOPED(map_deinit) struct map distinct = { 0 };
	for (size_t i = 0; i < count; i++) {
		map_put(&distinct, (uint64_t)tallies[i].source, 1);
		vec_push(&sources, tallies[i].source);
		vec_push(&digests, tallies[i].digest);
	}
	SCOPED(mem_release) char *in_digests = sql_set(&digests);
	SCOPED(mem_release) char *few = distinct.count <= FEW_SOURCES ? sql_set(&sources) : NULL;
	return link_select(
		reading->ch->link, rows, err,
		"SELECT source, start_ns, digest, received, %s FROM rollups PREWHERE digest IN %s"
		" WHERE tier = %d AND start_ns >= %" PRId64 " AND start_ns <= %" PRId64
		"%s%s" FOR_LARGE_ROWS,
		column_of(reading->part), in_digests, reading->tier, tallies[0].start,
		tallies[count - 1].start, few ? " AND source IN " : "", few ? few : "");
}

static bool visit_page(struct reading *reading, const struct engine_tally *tallies, size_t count,
		       struct error *err)
{
	SCOPED(rows_deinit) struct rows rows = { 0 };
	if (!select_rollups(reading, tallies, count, &rows, err))
		return false;
	while (rows_more(&rows)) {
		struct engine_rollup row = { reading->tier, .source = rows_number(&rows) };
		row.start = rows_number(&rows);
		row.digest = rows_number(&rows);
		row.received = rows_number(&rows);
		if (reading->part == ENGINE_OUTLINE)
			row.outline = rows_bytes(&rows, &row.outline_size);
		else
			row.stacks = rows_bytes(&rows, &row.stacks_size);
		if (!rows_check(&rows, err))
			return false;
		uint64_t key = rollup_key(row.source, row.start, row.digest);
		if (!map_get(&reading->wanted, key))
			continue;
		map_remove(&reading->wanted, key);
		if (!reading->visit(reading->context, &row, err))
			return false;
	}
	return true;
}

static int compare_places(const void *left, const void *right)
{
	const struct engine_tally *a = left, *b = right;
	return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->source, b->source);
}

bool clickhouse_read_rollups(struct engine *engine, int tier, const struct engine_tally *tallies,
			     size_t count, enum engine_part part, engine_rollup_visitor *visit,
			     void *context, struct error *err)
{
	if (!count)
		return true;
	struct reading reading = { clickhouse_of(engine), tier, part, visit, context };
	SCOPED(mem_release)
	struct engine_tally *sorted = mem_copy(tallies, count * sizeof(*tallies));
	qsort(sorted, count, sizeof(*sorted), compare_places);
	for (size_t i = 0; i < count; i++)
		map_put(&reading.wanted, key_of(&sorted[i]), 1);
	bool ok = true;
	for (size_t first = 0, end = 0; ok && first < count; first = end) {
		for (int64_t bytes = 0; end < MIN(count, first + PAGE_ROWS) && bytes < PAGE_BYTES;
		     end++)
			bytes += sorted[end].sizes[part];
		ok = visit_page(&reading, sorted + first, end - first, err);
	}
	map_deinit(&reading.wanted);
	return ok;
}
