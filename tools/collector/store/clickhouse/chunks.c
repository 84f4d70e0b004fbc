// Dictionaries, each in a partition of its own. A collector that is done with one before its last
// use says so with an empty chunk of the number 0, so that retention need not wait.
#include "tools/collector/store/clickhouse/state.h"

#define CHUNKS "chunks (dictionary, number, last_use, size, data)"
// After a dictionary's last use: for a write that is under way, and for clocks that differ.
#define DICTIONARY_MARGIN (2 * MINUTE)

static void encode(struct buf *out, const struct engine_chunk *chunk)
{
	row_add_number(out, chunk->dictionary);
	row_add_number(out, chunk->number);
	row_add_number(out, chunk->last_use);
	row_add_number(out, (int64_t)chunk->size);
	row_add_bytes(out, chunk->data, chunk->size);
}

bool clickhouse_write_chunk(struct clickhouse *ch, const struct engine_chunk *chunk,
			    struct error *err)
{
	SCOPED(buf_deinit) struct buf row = { 0 };
	encode(&row, chunk);
	if (!link_insert(ch->link, CHUNKS, &row, err))
		return false;
	HOLDING(&ch->census_lock);
	map_put(&ch->open_dictionaries, (uint64_t)chunk->dictionary, 1);
	return true;
}

bool clickhouse_close_dictionaries(struct clickhouse *ch, int64_t in_use, struct error *err)
{
	SCOPED(buf_deinit) struct buf rows = { 0 };
	SCOPED(number_list_deinit) number_list done = { 0 };
	HOLDING(&ch->census_lock);
	map_each(slot, &ch->open_dictionaries)
		if ((int64_t)slot->key < in_use)
			vec_push(&done, (int64_t)slot->key);
	vec_each(id, &done)
		encode(&rows, &(struct engine_chunk){ *id });
	if (!link_insert(ch->link, CHUNKS, &rows, err))
		return false;
	vec_each(id, &done)
		map_remove(&ch->open_dictionaries, (uint64_t)*id);
	return true;
}

bool clickhouse_drop_dictionaries(struct clickhouse *ch, int64_t now, int64_t in_use,
				  struct error *err)
{
	SCOPED(rows_deinit) struct rows closed = { 0 }, used = { 0 };
	if (!clickhouse_close_dictionaries(ch, in_use, err) ||
	    !link_select(ch->link, &closed, err,
			 "SELECT dictionary FROM chunks GROUP BY dictionary HAVING min(number) = 0"
			 " OR (dictionary < %" PRId64 " AND max(last_use) < %" PRId64 ")",
			 in_use, now - MIN(DICTIONARY_MARGIN, ch->config.retention)) ||
	    (rows_more(&closed) &&
	     !link_select(ch->link, &used, err,
			  "SELECT dictionary FROM entries GROUP BY dictionary")))
		return false;
	SCOPED(map_deinit) struct map needed = { 0 };
	while (rows_more(&used))
		map_put(&needed, (uint64_t)rows_number(&used), 1);
	if (!rows_check(&used, err))
		return false;
	while (rows_more(&closed)) {
		int64_t id = rows_number(&closed);
		if (!rows_check(&closed, err) ||
		    (!map_get(&needed, (uint64_t)id) && !clickhouse_drop(ch, "chunks", id, err)))
			return false;
	}
	return true;
}

struct chunk_reading {
	struct clickhouse *ch;
	int64_t dictionary, after;
	engine_chunk_visitor *visit;
	void *context;
};

static bool read_chunks_until(struct chunk_reading *reading, int64_t last, struct error *err)
{
	SCOPED(rows_deinit) struct rows rows = { 0 };
	if (!link_select(reading->ch->link, &rows, err,
			 "SELECT number, last_use, data FROM chunks WHERE dictionary = %" PRId64
			 " AND number > %" PRId64 " AND number <= %" PRId64
			 " ORDER BY number, size DESC" FOR_LARGE_ROWS,
			 reading->dictionary, reading->after, last))
		return false;
	while (rows_more(&rows)) {
		struct engine_chunk chunk = { reading->dictionary };
		chunk.number = rows_number(&rows);
		chunk.last_use = rows_number(&rows);
		chunk.data = rows_bytes(&rows, &chunk.size);
		if (!rows_check(&rows, err))
			return false;
		if (chunk.number == reading->after) // It was sent again after a failure.
			continue;
		reading->after = chunk.number;
		if (!reading->visit(reading->context, &chunk, err))
			return false;
	}
	return true;
}

bool clickhouse_read_chunks(struct engine *engine, int64_t dictionary, int64_t after,
			    engine_chunk_visitor *visit, void *context, struct error *err)
{
	struct chunk_reading reading = { clickhouse_of(engine), dictionary, MAX(after, 0), visit,
					 context };
	SCOPED(rows_deinit) struct rows sizes = { 0 };
	if (!link_select(reading.ch->link, &sizes, err,
			 "SELECT number, sum(size) FROM chunks WHERE dictionary = %" PRId64
			 " AND number > %" PRId64 " GROUP BY number ORDER BY number",
			 dictionary, reading.after))
		return false;
	for (uint64_t bytes = 0; rows_more(&sizes);) {
		int64_t number = rows_number(&sizes);
		bytes += (uint64_t)rows_number(&sizes);
		if (!rows_check(&sizes, err))
			return false;
		if (bytes < PAGE_BYTES && rows_more(&sizes))
			continue;
		if (!read_chunks_until(&reading, number, err))
			return false;
		bytes = 0;
	}
	return true;
}
