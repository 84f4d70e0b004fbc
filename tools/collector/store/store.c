// Puts a store together, and serves what needs little more than its engine.
#include <errno.h>
#include <semaphore.h>

#include "base/huge_pages.h"
#include "profile/snapshot.h"
#include "tools/collector/store/bare.h"
#include "tools/collector/store/linker.h"
#include "tools/collector/store/state.h"

struct store *store_open_engine(const struct store_config *config, struct engine *engine,
				struct error *err)
{
	struct store *store = mem_zeroed(1, sizeof(*store));
	huge_pages_want();
	store->config = *config;
	store->config.max_named_bytes = MIN(config->max_named_bytes, config->max_bytes / 2);
	if (!engine)
		engine = config->clickhouse.url ? clickhouse_engine_open(&store->config, err)
						: sqlite_engine_open(&store->config, err);
	store->engine = engine;
	store->library = library_create(engine, (size_t)config->dictionary_memory);
	if (engine && (store->roller = roller_create(engine, config->rollup_delay, err)) &&
	    (store->intake =
		     intake_create(&store->config, engine, store->library, store->roller, err)))
		return store;
	store_close(store);
	return NULL;
}

struct store *store_open(const struct store_config *config, struct error *err)
{
	return store_open_engine(config, NULL, err);
}

void store_close(struct store *store)
{
	if (!store)
		return;
	intake_destroy(store->intake);
	roller_destroy(store->roller);
	library_destroy(store->library);
	if (store->engine)
		store->engine->ops->close(store->engine);
	free(store);
}

void store_submit(struct store *store, const struct profile *snapshot, const struct buf *data,
		  int64_t now, store_outcome *done, void *context)
{
	intake_submit(store->intake, snapshot, data, now, done, context);
}

struct waiter {
	sem_t done;
	bool ok, *added;
	struct error *err;
};

static void wake(void *context, bool added, const struct error *err)
{
	struct waiter *waiter = context;
	waiter->ok = !err;
	*waiter->added = added;
	if (err)
		*waiter->err = *err;
	sem_post(&waiter->done);
}

bool store_put(struct store *store, const struct profile *snapshot, const struct buf *data,
	       int64_t now, bool *added, struct error *err)
{
	struct waiter waiter = { .added = added, .err = err };
	sem_init(&waiter.done, 0, 0);
	store_submit(store, snapshot, data, now, wake, &waiter);
	while (sem_wait(&waiter.done) < 0)
		continue;
	sem_destroy(&waiter.done);
	return waiter.ok;
}

bool store_prune(struct store *store, int64_t now, bool *more, struct error *err)
{
	library_drop_idle(store->library);
	return store->engine->ops->prune(store->engine, now,
					 intake_oldest_in_use(store->intake, now), more, err);
}

bool store_roll_up(struct store *store, int64_t now, struct error *err)
{
	return roller_sweep(store->roller, now, err);
}

bool store_list(struct store *store, enum profile_kind kind, int64_t since, int64_t until,
		store_entry_visitor *visit, void *context, struct error *err)
{
	return store->engine->ops->list(store->engine, kind, since, until, visit, context, err);
}

struct fetch {
	struct store *store;
	struct buf *out;
};

static bool write_file(void *context, const struct engine_snapshot *row, struct error *err)
{
	struct fetch *fetch = context;
	if (!row->dictionary) {
		buf_append(fetch->out, row->data, row->size);
		return true;
	}
	uint32_t highest;
	SCOPED(profile_release)
	struct profile *profile = bare_unpack(row->data, row->size, &highest, err);
	if (!profile)
		return error_wrap(err, "read the stored snapshot");
	SCOPED(linker_deinit) struct linker linker = { fetch->store->library, profile };
	struct copier *copier = linker_link(&linker, profile, row->dictionary, highest, err);
	if (!copier)
		return false;
	vec_each(sample, &profile->samples)
		sample->stack = copier_stack(copier, sample->stack);
	return snapshot_encode(profile, fetch->out, err);
}

bool store_get(struct store *store, const uint8_t id[PROFILE_ID_BYTES], struct buf *out,
	       struct error *err)
{
	return store->engine->ops->get(store->engine, id, write_file, &(struct fetch){ store, out },
				       err);
}

bool store_list_names(struct store *store, int64_t limit, store_name_visitor *visit, void *context,
		      struct error *err)
{
	return store->engine->ops->list_names(store->engine, limit, visit, context, err);
}

bool store_list_named(struct store *store, const char *name, int64_t since, int64_t until,
		      store_entry_visitor *visit, void *context, struct error *err)
{
	return store->engine->ops->list_named(store->engine, name, since, until, visit, context,
					      err);
}

struct scan {
	struct store *store;
	store_profile_visitor *visit;
	void *context;
};

static bool scan_row(void *context, const struct engine_snapshot *row, bool repeat,
		     struct error *err)
{
	struct scan *scan = context;
	SCOPED(profile_release) struct profile *bare = repeat ? NULL : bare_read(row, NULL);
	return repeat || scan->visit(scan->context, bare, err);
}

bool store_scan(struct store *store, int64_t since, int64_t until, store_profile_visitor *visit,
		void *context, struct error *err)
{
	return bare_scan(store->engine, &(struct engine_scan){ 0, until, since }, scan_row,
			 &(struct scan){ store, visit, context }, err);
}

static bool scan_entry(void *context, const struct store_entry *entry, struct error *err)
{
	struct scan *scan = context;
	SCOPED(buf_deinit) struct buf data = { 0 };
	if (!store_get(scan->store, entry->id, &data, err))
		return err->code == ENOENT; // Retention took it meanwhile.
	SCOPED(profile_release)
	struct profile *profile = snapshot_decode(data.data, data.size, STORE_MAX_DECODED, err);
	if (!profile)
		profile = bare_stand_in(entry, err->text);
	return scan->visit(scan->context, profile, err);
}

bool store_scan_named(struct store *store, const char *name, int64_t since, int64_t until,
		      store_profile_visitor *visit, void *context, struct error *err)
{
	return store_list_named(store, name, since, until, scan_entry,
				&(struct scan){ store, visit, context }, err);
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
	return range.snapshots || error_set(err, ENOENT, ENGINE_NO_SUCH_NAME, name);
}

bool store_remove_named(struct store *store, const char *name, struct error *err)
{
	return store->engine->ops->remove_named(store->engine, name, err);
}

bool store_put_note(struct store *store, const struct store_note *note, struct error *err)
{
	if (note->size > STORE_MAX_NOTE)
		return error_set(err, EFBIG, "a note is larger than %zu bytes", STORE_MAX_NOTE);
	return store->engine->ops->put_note(store->engine, note, err);
}

bool store_list_notes(struct store *store, const char *topic, int64_t now,
		      store_note_visitor *visit, void *context, struct error *err)
{
	return store->engine->ops->list_notes(store->engine, topic, now, visit, context, err);
}

bool store_is_shared(const struct store *store)
{
	return store->engine->shared;
}

struct store_status store_status(struct store *store)
{
	struct store_status status = store->engine->ops->status(store->engine);
	status.rollups_made = roller_made(store->roller);
	status.rollups_read = store->rollups_read;
	status.snapshots_read = store->snapshots_read;
	return status;
}
