// The ClickHouse engine's life, its notes, and its thread, which sets the database up once the
// server can be reached and then keeps count of what all collectors have written.
#include "tools/collector/store/clickhouse/state.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "base/workers.h"

#define WRITE_PERIOD (250 * MILLISECOND)
#define CENSUS_PERIOD (5 * SECOND)
#define RETRY_PERIOD SECOND

static bool put_note(struct engine *engine, const struct store_note *note, struct error *err)
{
	SCOPED(buf_deinit) struct buf row = { 0 };
	row_add_text(&row, note->topic);
	row_add_text(&row, note->key);
	row_add_number(&row, MAX(note->written, 0));
	row_add_number(&row, note->expires);
	row_add_bytes(&row, note->data, note->size);
	return link_insert(clickhouse_of(engine)->link,
			   "notes (topic, item, written, expires, data)", &row, err);
}

static bool list_notes(struct engine *engine, const char *topic, int64_t now,
		       store_note_visitor *visit, void *context, struct error *err)
{
	SCOPED(mem_release) char *literal = sql_string(topic);
	SCOPED(rows_deinit) struct rows rows = { 0 };
	if (!link_select(clickhouse_of(engine)->link, &rows, err,
			 "SELECT item, max(written), argMax(expires, written) AS ending, "
			 "argMax(data, written)"
			 " FROM notes WHERE topic = %s GROUP BY item HAVING ending > %" PRId64
			 " ORDER BY item SETTINGS max_threads = 1",
			 literal, now))
		return false;
	while (rows_more(&rows)) {
		struct store_note note = { topic, .key = rows_text(&rows) };
		note.written = rows_number(&rows);
		note.expires = rows_number(&rows);
		note.data = rows_bytes(&rows, &note.size);
		if (!rows_check(&rows, err) || !visit(context, &note, err))
			return false;
	}
	return true;
}

static struct store_status status(struct engine *engine)
{
	struct clickhouse *ch = clickhouse_of(engine);
	HOLDING(&ch->status_lock);
	return ch->status;
}

static bool look(struct clickhouse *ch, struct error *err)
{
	bool ours = ch->prepared ? clickhouse_check_version(ch, err) : clickhouse_prepare(ch, err);
	if (!ours) {
		if (!ch->prepared || err->code == EPROTO)
			link_bar(ch->link, err->text);
		return false;
	}
	ch->prepared = true;
	link_bar(ch->link, NULL);
	return clickhouse_take_census(ch, err);
}

static void *keep_looking(void *context)
{
	struct clickhouse *ch = context;
	struct pollfd stop = { ch->stop, POLLIN };
	bool well = ch->prepared;
	while (poll(&stop, 1, (int)((well ? CENSUS_PERIOD : RETRY_PERIOD) / MILLISECOND)) <= 0) {
		struct error err;
		bool was_well = well;
		well = look(ch, &err);
		if (well && !was_well)
			log_info("ClickHouse at %s is ready", link_name(ch->link));
		else if (!well && poll(&stop, 1, 0) <= 0)
			log_every(MINUTE, LOG_LEVEL_ERROR, "%s", err.text);
	}
	return NULL;
}

static void close_engine(struct engine *engine)
{
	struct clickhouse *ch = clickhouse_of(engine);
	if (ch->started) {
		clickhouse_close_dictionaries(ch, INT64_MAX, &(struct error){ 0 });
		eventfd_write(ch->stop, 1);
		link_cancel(ch->link);
		link_cancel(ch->setup);
		pthread_join(ch->thread, NULL);
	}
	link_destroy(ch->link);
	link_destroy(ch->setup);
	fd_release(&ch->stop);
	vec_free(&ch->slots);
	vec_free(&ch->counted);
	map_deinit(&ch->open_dictionaries);
	free(ch->on_cluster);
	free(ch);
}

static const struct engine_ops ops = {
	.close = close_engine,
	.write = clickhouse_write,
	.write_rollups = clickhouse_write_rollups,
	.prune = clickhouse_prune,
	.scan = clickhouse_scan,
	.get = clickhouse_get,
	.tally = clickhouse_tally,
	.read_rollups = clickhouse_read_rollups,
	.read_chunks = clickhouse_read_chunks,
	.list = clickhouse_list,
	.list_names = clickhouse_list_names,
	.list_named = clickhouse_list_named,
	.remove_named = clickhouse_remove_named,
	.put_note = put_note,
	.list_notes = list_notes,
	.status = status,
};

// What will not pass by itself stops the collector from starting.
static bool start(struct clickhouse *ch, struct error *err)
{
	const struct clickhouse_config *config = &ch->config.clickhouse;
	if (!clickhouse_config_check(config, err) || !(ch->link = link_create(config, err)) ||
	    !(ch->setup = link_create(config, err)))
		return false;
	if ((ch->stop = eventfd(0, EFD_CLOEXEC)) < 0)
		return error_set(err, errno, "eventfd: %m");
	if (look(ch, err))
		log_info("using the database %s of ClickHouse at %s", config->database,
			 link_name(ch->link));
	else if (err->code == EAGAIN || err->code == ENOSPC)
		log_warning("%s; uploads and queries get 503 until it is back", err->text);
	else
		return false;
	return ch->started = thread_start(&ch->thread, "clickhouse", keep_looking, ch, err);
}

struct engine *clickhouse_engine_open(const struct store_config *config, struct error *err)
{
	const char *cluster = config->clickhouse.cluster;
	struct clickhouse *ch = mem_zeroed(1, sizeof(*ch));
	*ch = (struct clickhouse){
		{ &ops, .shared = true, .write_period = WRITE_PERIOD },
		*config,
		.on_cluster = cluster ? mem_printf(" ON CLUSTER `%s`", cluster) : mem_string(""),
		.local = cluster ? "_local" : "",
		.stop = -1,
		.census_lock = PTHREAD_MUTEX_INITIALIZER,
		.status_lock = PTHREAD_MUTEX_INITIALIZER,
	};
	if (start(ch, err))
		return &ch->engine;
	close_engine(&ch->engine);
	return NULL;
}
