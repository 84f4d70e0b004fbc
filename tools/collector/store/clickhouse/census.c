// What the database holds, slot by slot, as far as this collector knows. It comes from the server's
// list of parts, so only a slot that has changed is read.
#include "tools/collector/store/clickhouse/state.h"

#include "base/text.h"

#define SLOTS_BY_AGE 32
#define SLOTS_BY_SIZE 16
#define MAX_SLOT_BYTES ((int64_t)(32 * GIB))
#define ROW_OVERHEAD 128

const char *const slot_table_names[SLOT_TABLES] = { "entries", "ids", "payloads", "rollups" };

int64_t slot_width(const struct clickhouse *ch)
{
	return MAX(ch->config.retention / SLOTS_BY_AGE, 1);
}

// Collectors agree on slots that begin by the clock. They learn of the others at a census.
int64_t slot_for_arrival(const struct clickhouse *ch, int64_t now)
{
	int64_t width = slot_width(ch), begun = now - now % width;
	const struct slot *open = NULL;
	vec_each(slot, &ch->slots)
		if (slot->id >= begun && slot->id - begun < width)
			open = slot;
	if (!open)
		return begun;
	bool full = open->bytes >= MIN(ch->config.max_bytes / SLOTS_BY_SIZE, MAX_SLOT_BYTES);
	return full ? MAX(now, open->id + 1) : open->id;
}

int64_t slot_for_rollup(const struct clickhouse *ch, int64_t received)
{
	vec_each(slot, &ch->slots)
		if (slot->last_received >= received)
			return slot->id;
	return received - received % slot_width(ch);
}

static struct slot *find_or_add(slot_list *slots, int64_t id)
{
	size_t at = slots->count;
	while (at && slots->items[at - 1].id > id)
		at--;
	if (at && slots->items[at - 1].id == id)
		return &slots->items[at - 1];
	vec_open(slots, at);
	slots->items[at] = (struct slot){ id };
	return &slots->items[at];
}

static void widen(struct store_status *status, int64_t first, int64_t last)
{
	if (!first && !last)
		return;
	status->first = status->first ? MIN(status->first, first) : first;
	status->last = MAX(status->last, last);
}

void slot_add(struct clickhouse *ch, int64_t id, const struct engine_snapshot *row)
{
	struct slot *slot = find_or_add(&ch->slots, id);
	int64_t bytes = (int64_t)row->size + ROW_OVERHEAD;
	slot->bytes += bytes;
	slot->last_received = MAX(slot->last_received, row->entry.received);
	HOLDING(&ch->status_lock);
	ch->status.snapshots++;
	ch->status.bytes += bytes;
	if (row->entry.kind == PROFILE_REGULAR)
		widen(&ch->status, row->entry.start, row->entry.end);
}

struct census {
	slot_list slots;
	int64_t bytes, chunk_bytes;
	int64_t named_stamp; // It changes when that table does.
};

static void census_deinit(struct census *census)
{
	vec_free(&census->slots);
}

static bool is_table(const struct clickhouse *ch, const char *stored, const char *name)
{
	return text_starts_with(stored, name) && strcmp(stored + strlen(name), ch->local) == 0;
}

static bool list_partitions(struct clickhouse *ch, struct census *census, struct error *err)
{
	SCOPED(rows_deinit) struct rows rows = { 0 };
	SCOPED(mem_release) char *parts = clickhouse_system_table(ch, "parts");
	if (!link_select(ch->link, &rows, err,
			 "SELECT table, toInt64OrZero(partition), sum(rows), sum(bytes_on_disk)"
			 " FROM %s WHERE database = '%s' AND active AND rows > 0 GROUP BY table, "
			 "partition",
			 parts, ch->config.clickhouse.database))
		return false;
	while (rows_more(&rows)) {
		const char *table = rows_text(&rows);
		int64_t id = rows_number(&rows), count = rows_number(&rows),
			bytes = rows_number(&rows);
		census->bytes += bytes;
		if (is_table(ch, table, "chunks"))
			census->chunk_bytes += bytes;
		if (is_table(ch, table, "named"))
			census->named_stamp =
				(int64_t)(hash_u64((uint64_t)count) ^ (uint64_t)bytes);
		for (int i = 0; i < SLOT_TABLES; i++) {
			if (!is_table(ch, table, slot_table_names[i]))
				continue;
			struct slot *slot = find_or_add(&census->slots, id);
			slot->tables |= 1U << i;
			slot->bytes += bytes;
			slot->snapshots += i == SLOT_ENTRIES ? count : 0;
		}
	}
	return rows_check(&rows, err);
}

static bool examine(struct clickhouse *ch, slot_list *slots, struct error *err)
{
	SCOPED(number_list_deinit) number_list changed = { 0 };
	vec_each(slot, slots) {
		vec_each(old, &ch->slots) {
			if (old->id == slot->id && old->examined == slot->snapshots) {
				slot->examined = old->examined;
				slot->first = old->first;
				slot->last = old->last;
				slot->last_received = old->last_received;
			}
		}
		if (slot->examined != slot->snapshots)
			vec_push(&changed, slot->id);
	}
	if (!changed.count)
		return true;
	SCOPED(rows_deinit) struct rows rows = { 0 };
	SCOPED(mem_release) char *set = changed.count <= PAGE_ROWS ? sql_set(&changed) : NULL;
	if (!link_select(ch->link, &rows, err,
			 "SELECT slot, count(), minIf(start_ns, kind = %d), maxIf(end_ns, kind = "
			 "%d), max(received)"
			 " FROM entries%s%s GROUP BY slot",
			 PROFILE_REGULAR, PROFILE_REGULAR, set ? " WHERE slot IN " : "",
			 set ? set : ""))
		return false;
	while (rows_more(&rows)) {
		struct slot *slot = find_or_add(slots, rows_number(&rows));
		slot->examined = rows_number(&rows);
		slot->first = rows_number(&rows);
		slot->last = rows_number(&rows);
		slot->last_received = rows_number(&rows);
	}
	return rows_check(&rows, err);
}

static void publish(struct clickhouse *ch, const struct census *census)
{
	HOLDING(&ch->status_lock);
	struct store_status *status = &ch->status;
	status->snapshots = status->named;
	status->bytes = census->bytes;
	status->first = status->last = 0;
	ch->counted.count = 0;
	vec_each(slot, &census->slots) {
		vec_push(&ch->counted, *slot);
		status->snapshots += slot->snapshots;
		widen(status, slot->first, slot->last);
	}
	// Whichever collector dropped them.
	vec_each(old, &ch->slots)
		if (!census->slots.count || old->id < census->slots.items[0].id)
			ch->horizon = MAX(ch->horizon, old->last_received);
}

bool clickhouse_take_census(struct clickhouse *ch, struct error *err)
{
	SCOPED(census_deinit) struct census census = { 0 };
	HOLDING(&ch->census_lock);
	if (!list_partitions(ch, &census, err) || !examine(ch, &census.slots, err) ||
	    (census.named_stamp != ch->named_stamp && !clickhouse_count_named(ch, err)))
		return false;
	publish(ch, &census);
	slot_list old = ch->slots;
	ch->slots = census.slots;
	census.slots = old;
	ch->chunk_bytes = census.chunk_bytes;
	ch->named_stamp = census.named_stamp;
	return true;
}

// How many snapshots each slot had at the last census, if they had all ended by then.
static struct map slots_ended_by(struct clickhouse *ch, int64_t time)
{
	struct map sizes = { 0 };
	HOLDING(&ch->status_lock);
	vec_each(slot, &ch->counted)
		if (slot->examined && slot->last < time)
			map_put(&sizes, (uint64_t)slot->id, (uint64_t)slot->examined);
	return sizes;
}

// Any collector may have added to any slot since the census, so their rows are counted again.
char *clickhouse_slots_reaching(struct clickhouse *ch, int64_t since, struct error *err)
{
	SCOPED(map_deinit) struct map ended = slots_ended_by(ch, since);
	SCOPED(census_deinit) struct census now = { 0 };
	if (ended.count && !list_partitions(ch, &now, err))
		return NULL;
	SCOPED(number_list_deinit) number_list ids = { 0 };
	vec_each(slot, &now.slots)
		if (map_get(&ended, (uint64_t)slot->id) != (uint64_t)slot->snapshots)
			vec_push(&ids, slot->id);
	if (!ended.count || ids.count > PAGE_ROWS)
		return mem_string("1");
	SCOPED(mem_release) char *set = ids.count ? sql_set(&ids) : NULL;
	return set ? mem_printf("slot IN %s", set) : mem_string("0");
}
