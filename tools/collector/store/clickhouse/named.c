// Named snapshots, which have a table of their own because they never age.
#include "tools/collector/store/clickhouse/state.h"

#include <errno.h>

#define LATEST_FIRST " ORDER BY received DESC, serial DESC"
#define EACH_ID_ONCE " LIMIT 1 BY id_high, id_low"
#define KEY_COLUMNS "id_high, id_low, serial"
#define KEY_BYTES (3 * sizeof(int64_t))

bool clickhouse_count_named(struct clickhouse *ch, struct error *err)
{
	SCOPED(rows_deinit) struct rows rows = { 0 };
	if (!link_select(ch->link, &rows, err,
			 "SELECT count(), sum(bytes) FROM (SELECT id_high, id_low, bytes FROM "
			 "named WHERE " NAMED_KEPT EACH_ID_ONCE ")"))
		return false;
	int64_t count = rows_number(&rows), bytes = rows_number(&rows);
	HOLDING(&ch->status_lock);
	ch->status.snapshots += count - ch->status.named;
	ch->status.named = count;
	ch->status.named_bytes = bytes;
	return true;
}

// Adds the row that hides the one whose key comes next.
static void add_removal(struct buf *removals, struct rows *keys)
{
	cursor_copy(&keys->at, buf_reserve(removals, KEY_BYTES), KEY_BYTES);
	removals->size += KEY_BYTES;
	row_add_number(removals, 1);
}

// Needs the census lock.
static bool hide(struct clickhouse *ch, const struct buf *removals, struct error *err)
{
	return link_insert(ch->link, "named (" KEY_COLUMNS ", removed)", removals, err) &&
	       clickhouse_count_named(ch, err);
}

static bool is_over_size(struct clickhouse *ch)
{
	HOLDING(&ch->status_lock);
	return ch->status.named_bytes + ch->status.named * ENGINE_NAMED_OVERHEAD >
	       ch->config.max_named_bytes;
}

bool clickhouse_trim_named(struct clickhouse *ch, struct error *err)
{
	if (!is_over_size(ch))
		return true;
	SCOPED(rows_deinit) struct rows rows = { 0 };
	if (!link_select(ch->link, &rows, err,
			 "SELECT bytes, " KEY_COLUMNS " FROM named WHERE " NAMED_KEPT LATEST_FIRST))
		return false;
	SCOPED(buf_deinit) struct buf removals = { 0 };
	int64_t count = 0;
	for (uint64_t held = 0; rows_more(&rows);) {
		held += (uint64_t)rows_number(&rows) + ENGINE_NAMED_OVERHEAD;
		if (held <= (uint64_t)ch->config.max_named_bytes) {
			cursor_take(&rows.at, 1, KEY_BYTES);
		} else {
			add_removal(&removals, &rows);
			count++;
		}
	}
	if (!rows_check(&rows, err) || !hide(ch, &removals, err))
		return false;
	HOLDING(&ch->status_lock);
	ch->status.removed_named += count;
	return true;
}

bool clickhouse_remove_named(struct engine *engine, const char *name, struct error *err)
{
	struct clickhouse *ch = clickhouse_of(engine);
	SCOPED(mem_release) char *literal = sql_string(name);
	SCOPED(rows_deinit) struct rows keys = { 0 };
	if (!link_select(ch->link, &keys, err,
			 "SELECT " KEY_COLUMNS " FROM named WHERE name = %s AND " NAMED_KEPT,
			 literal))
		return false;
	if (!rows_more(&keys))
		return error_set(err, ENOENT, ENGINE_NO_SUCH_NAME, name);
	SCOPED(buf_deinit) struct buf removals = { 0 };
	while (rows_more(&keys))
		add_removal(&removals, &keys);
	HOLDING(&ch->census_lock);
	return rows_check(&keys, err) && hide(ch, &removals, err);
}

bool clickhouse_get_named(struct clickhouse *ch, struct id_halves id, bool *found,
			  engine_snapshot_visitor *visit, void *context, struct error *err)
{
	SCOPED(rows_deinit) struct rows rows = { 0 };
	if (!link_select(ch->link, &rows, err,
			 "SELECT " ENTRY_COLUMNS ", name, reason, data FROM named"
			 " WHERE id_high = %" PRId64 " AND id_low = %" PRId64 " AND " NAMED_KEPT
			 " LIMIT 1",
			 id.high, id.low))
		return false;
	*found = rows_more(&rows);
	if (!*found)
		return true;
	struct engine_snapshot row = entry_read(&rows);
	row.name = rows_text(&rows);
	row.reason = rows_text(&rows);
	row.data = rows_bytes(&rows, &row.size);
	return rows_check(&rows, err) && visit(context, &row, err);
}

bool clickhouse_list_named(struct engine *engine, const char *name, int64_t since, int64_t until,
			   store_entry_visitor *visit, void *context, struct error *err)
{
	SCOPED(mem_release)
	char *literal = sql_string(name), *overlaps = sql_overlaps(since, until);
	SCOPED(rows_deinit) struct rows rows = { 0 };
	if (!link_select(
		    clickhouse_of(engine)->link, &rows, err,
		    "SELECT " ENTRY_COLUMNS
		    " FROM named WHERE name = %s AND %s AND " NAMED_KEPT LATEST_FIRST EACH_ID_ONCE,
		    literal, overlaps))
		return false;
	while (rows_more(&rows)) {
		struct engine_snapshot row = entry_read(&rows);
		if (!rows_check(&rows, err) || !visit(context, &row.entry, err))
			return false;
	}
	return true;
}

bool clickhouse_list_names(struct engine *engine, int64_t limit, store_name_visitor *visit,
			   void *context, struct error *err)
{
	SCOPED(rows_deinit) struct rows rows = { 0 };
	// Uploads can hold any numbers, so the samples are added up where they cannot wrap.
	if (!link_select(
		    clickhouse_of(engine)->link, &rows, err,
		    "SELECT name, argMax(reason, serial), min(start_ns), max(end_ns), "
		    "max(received) AS latest,"
		    " count(), if(sum(toFloat64(samples)) < 9e18, sum(samples), toInt64(%" PRId64
		    ")), sum(bytes)"
		    " FROM (SELECT id_high, id_low, serial, name, reason, start_ns, end_ns, "
		    "received, samples, bytes"
		    " FROM named WHERE " NAMED_KEPT EACH_ID_ONCE ")"
		    " GROUP BY name ORDER BY latest DESC, max(serial) DESC LIMIT %" PRId64,
		    INT64_MAX, MIN(MAX(limit, 0), INT32_MAX)))
		return false;
	while (rows_more(&rows)) {
		struct store_name name = { .name = rows_text(&rows) };
		name.reason = rows_text(&rows);
		int64_t *const numbers[] = { &name.start,     &name.end,     &name.received,
					     &name.snapshots, &name.samples, &name.bytes };
		for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
			*numbers[i] = rows_number(&rows);
		if (!rows_check(&rows, err) || !visit(context, &name, err))
			return false;
	}
	return true;
}
