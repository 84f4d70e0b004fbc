// Keeps the database within its age and size, by dropping whole partitions. Every collector does
// so, and each step is harmless when another has taken it first.
#include "tools/collector/store/clickhouse/state.h"

#define TIDY_PERIOD (10 * MINUTE)

bool clickhouse_drop(struct clickhouse *ch, const char *table, int64_t partition, struct error *err)
{
	return link_run(ch->link, err, "ALTER TABLE `%s`.%s%s%s DROP PARTITION %" PRId64,
			ch->config.clickhouse.database, table, ch->local, ch->on_cluster,
			partition);
}

static bool is_too_old(const struct clickhouse *ch, const struct slot *slot, int64_t now)
{
	int64_t latest = slot->examined ? slot->last_received : slot->id + slot_width(ch);
	return latest < now - ch->config.retention;
}

// Notes are left out, so that a large trigger cannot displace snapshots. Needs the census lock.
static bool is_too_large(struct clickhouse *ch)
{
	int64_t bytes = ch->chunk_bytes, in_use = 0;
	vec_each(slot, &ch->slots) {
		bytes += slot->bytes;
		in_use += slot->snapshots > 0;
	}
	HOLDING(&ch->status_lock);
	return in_use > 1 && bytes + ch->status.named_bytes > ch->config.max_bytes;
}

struct choice {
	struct slot slot; // It has no tables if nothing is to go.
	int64_t *counter;
};

static bool choose(struct clickhouse *ch, int64_t now, struct choice *choice, struct error *err)
{
	HOLDING(&ch->census_lock);
	if (!clickhouse_trim_named(ch, err))
		return false;
	vec_each(slot, &ch->slots) {
		if (slot->tables && is_too_old(ch, slot, now)) {
			*choice = (struct choice){ *slot, &ch->status.removed_by_age };
			return true;
		}
	}
	if (is_too_large(ch))
		*choice = (struct choice){ ch->slots.items[0], &ch->status.removed_by_size };
	return true;
}

static bool drop_slot(struct clickhouse *ch, const struct choice *choice, struct error *err)
{
	for (int i = 0; i < SLOT_TABLES; i++) {
		if (!(choice->slot.tables & 1U << i))
			continue;
		if (!clickhouse_drop(ch, slot_table_names[i], choice->slot.id, err))
			return false;
		HOLDING(&ch->status_lock);
		*choice->counter += i == SLOT_ENTRIES ? choice->slot.snapshots : 0;
	}
	return true;
}

// Deletes the rows of keys that are `dead`. The server does so part by part, so a key's latest row
// goes only once it is alone: otherwise an older one would show for a moment.
static bool purge(struct clickhouse *ch, const char *table, const char *key, const char *version,
		  const char *dead, struct error *err)
{
	SCOPED(rows_deinit) struct rows rows = { 0 };
	if (!link_select(
		    ch->link, &rows, err,
		    "SELECT toInt64(one) FROM (SELECT groupUniqArray(cityHash64(%s, %s)) AS every,"
		    " cityHash64(%s, max(%s)) AS latest FROM %s GROUP BY %s HAVING %s)"
		    " ARRAY JOIN every AS one WHERE one != latest OR length(every) = 1 LIMIT %d",
		    key, version, key, version, table, key, dead, 4 * PAGE_ROWS))
		return false;
	SCOPED(number_list_deinit) number_list hashes = { 0 };
	while (rows_more(&rows))
		vec_push(&hashes, rows_number(&rows));
	if (!hashes.count)
		return true;
	SCOPED(mem_release) char *set = sql_set(&hashes);
	return rows_check(&rows, err) &&
	       link_run(ch->link, err,
			"ALTER TABLE `%s`.%s%s%s DELETE WHERE toInt64(cityHash64(%s, %s)) IN %s",
			ch->config.clickhouse.database, table, ch->local, ch->on_cluster, key,
			version, set);
}

static bool purge_small_tables(struct clickhouse *ch, int64_t now, struct error *err)
{
	SCOPED(mem_release) char *expired = mem_printf("argMax(expires, written) <= %" PRId64, now);
	return purge(ch, "named", "id_high, id_low, serial", "removed", "max(removed) = 1", err) &&
	       purge(ch, "notes", "topic, item", "written", expired, err);
}

bool clickhouse_prune(struct engine *engine, int64_t now, int64_t in_use, bool *more,
		      struct error *err)
{
	struct clickhouse *ch = clickhouse_of(engine);
	struct choice choice = { 0 };
	*more = false;
	if (!clickhouse_take_census(ch, err) || !choose(ch, now, &choice, err))
		return false;
	int64_t period = MIN(TIDY_PERIOD, ch->config.retention / 4);
	bool due = now >= ch->next_tidy || now < ch->next_tidy - period;
	if (!choice.slot.tables && !due)
		return true;
	if (!drop_slot(ch, &choice, err) || !clickhouse_drop_dictionaries(ch, now, in_use, err))
		return false;
	if (due) {
		ch->next_tidy = now + period;
		if (!purge_small_tables(ch, now, err))
			return false;
	}
	if (!clickhouse_take_census(ch, err))
		return false;
	// A replica that lags may still list it, and must not be asked again and again.
	HOLDING(&ch->census_lock);
	*more = choice.slot.tables;
	vec_each(slot, &ch->slots)
		*more &= slot->id != choice.slot.id;
	return true;
}
