// Writes snapshots. There are no transactions, so what a row
// depends on goes first, and its entry last. What a failure leaves behind goes with its slot.
#include "tools/collector/store/clickhouse/state.h"

#include <errno.h>

static bool is_named(const struct engine_snapshot *row)
{
	return row->name && *row->name;
}

static uint64_t id_key(const uint8_t id[PROFILE_ID_BYTES])
{
	return hash_bytes(id, PROFILE_ID_BYTES);
}

// Ids are random, so finding them by themselves would read a block of every part for each.
static bool find_stored(struct clickhouse *ch, const struct engine_snapshot *snapshots,
			size_t count, bool named, struct map *stored, struct error *err)
{
	SCOPED(number_list_deinit) number_list starts = { 0 }, highs = { 0 };
	for (size_t i = 0; i < count; i++) {
		if (is_named(&snapshots[i]) == named) {
			vec_push(&starts, snapshots[i].entry.start);
			vec_push(&highs, id_split(snapshots[i].entry.id).high);
		}
	}
	if (!highs.count)
		return true;
	SCOPED(mem_release) char *in_starts = sql_set(&starts), *in_highs = sql_set(&highs);
	SCOPED(rows_deinit) struct rows rows = { 0 };
	if (!link_select(ch->link, &rows, err, "SELECT id_high, id_low FROM %s%s AND id_high IN %s",
			 named ? "named WHERE " NAMED_KEPT : "entries WHERE start_ns IN ",
			 named ? "" : in_starts, in_highs))
		return false;
	while (rows_more(&rows)) {
		uint8_t id[PROFILE_ID_BYTES];
		cursor_copy(&rows.at, id, sizeof(id));
		map_put(stored, id_key(id), 1);
	}
	return rows_check(&rows, err);
}

static bool mark_new(struct clickhouse *ch, struct engine_snapshot *snapshots, size_t count,
		     struct error *err)
{
	SCOPED(map_deinit) struct map stored = { 0 };
	for (size_t at = 0; at < count; at += PAGE_ROWS) {
		size_t some = MIN(count - at, PAGE_ROWS);
		if (!find_stored(ch, snapshots + at, some, false, &stored, err) ||
		    !find_stored(ch, snapshots + at, some, true, &stored, err))
			return false;
	}
	for (size_t i = 0; i < count; i++)
		snapshots[i].added = !map_get(&stored, id_key(snapshots[i].entry.id));
	return true;
}

static int64_t choose_slot(struct clickhouse *ch, int64_t now)
{
	HOLDING(&ch->census_lock);
	return slot_for_arrival(ch, now);
}

static bool write_unnamed(struct clickhouse *ch, const struct engine_snapshot *snapshots,
			  size_t count, int64_t now, struct error *err)
{
	SCOPED(buf_deinit) struct buf payloads = { 0 }, ids = { 0 }, entries = { 0 };
	int64_t slot = choose_slot(ch, now);
	for (const struct engine_snapshot *row = snapshots; row < snapshots + count; row++) {
		if (!row->added || is_named(row))
			continue;
		row_add_number(&payloads, slot);
		row_add_number(&payloads, row->source);
		row_add_number(&payloads, row->entry.start);
		row_add_number(&payloads, row->mark);
		row_add_bytes(&payloads, row->data, row->size);

		row_add_number(&ids, slot);
		buf_append(&ids, row->entry.id, PROFILE_ID_BYTES);
		row_add_number(&ids, row->entry.start);
		row_add_number(&ids, row->source);

		row_add_number(&entries, slot);
		row_add_number(&entries, (int64_t)row->size);
		entry_write(&entries, row);
	}
	if (!link_insert(ch->link, "payloads (slot, source, start_ns, mark, data)", &payloads,
			 err) ||
	    !link_insert(ch->link, "ids (slot, id_high, id_low, start_ns, source)", &ids, err))
		return false;
	HOLDING(&ch->census_lock);
	if (!link_insert(ch->link, "entries (slot, size, " ENTRY_COLUMNS ")", &entries, err))
		return false;
	for (const struct engine_snapshot *row = snapshots; row < snapshots + count; row++)
		if (row->added && !is_named(row))
			slot_add(ch, slot, row);
	return true;
}

static bool write_named(struct clickhouse *ch, const struct engine_snapshot *snapshots,
			size_t count, struct error *err)
{
	SCOPED(buf_deinit) struct buf rows = { 0 };
	HOLDING(&ch->census_lock);
	for (const struct engine_snapshot *row = snapshots; row < snapshots + count; row++) {
		if (!row->added || !is_named(row))
			continue;
		int64_t now = clock_wall();
		ch->last_serial = MAX(ch->last_serial + 1, now);
		row_add_number(&rows, ch->last_serial);
		entry_write(&rows, row);
		row_add_text(&rows, row->name);
		row_add_text(&rows, row->reason);
		row_add_bytes(&rows, row->data, row->size);
	}
	return !rows.size ||
	       (link_insert(ch->link, "named (serial, " ENTRY_COLUMNS ", name, reason, data)",
			    &rows, err) &&
		clickhouse_count_named(ch, err) && clickhouse_trim_named(ch, err));
}

bool clickhouse_write(struct engine *engine, const struct engine_chunk *chunk,
		      struct engine_snapshot *snapshots, size_t count, int64_t now,
		      struct error *err)
{
	struct clickhouse *ch = clickhouse_of(engine);
	bool ok = mark_new(ch, snapshots, count, err) &&
		  (!chunk || clickhouse_write_chunk(ch, chunk, err)) &&
		  (!count || (write_unnamed(ch, snapshots, count, now, err) &&
			      write_named(ch, snapshots, count, err)));
	HOLDING(&ch->status_lock);
	ch->status.full = !ok && err->code == ENOSPC;
	return ok;
}
