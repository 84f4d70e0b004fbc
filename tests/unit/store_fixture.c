#include "store_fixture.h"

#include <errno.h>
#include <inttypes.h>

#include "profile/snapshot.h"
#include "temp_folder.h"

struct store_config config;
struct store *store;
made_fleet stored;
struct error err;
int64_t now;

int set_up(void **state)
{
	static char database[64];
	uint64_t noise;
	random_bytes(&noise, sizeof(noise));
	snprintf(database, sizeof(database), "conformance_%" PRIx64, noise);
	store_config_init(&config, "data");
	config.rollup_delay = 0;
	config.clickhouse.url = getenv("PERFSNAP_TEST_CLICKHOUSE");
	config.clickhouse.database = database;
	config.clickhouse.cluster = getenv("PERFSNAP_TEST_CLUSTER");
	now = clock_wall();
	return temp_folder_enter(state);
}

int tear_down(void **state)
{
	store_close(store);
	store = NULL;
	made_fleet_deinit(&stored);
	return temp_folder_leave(state);
}

void reopen(void)
{
	store_close(store);
	must(store = store_open(&config, &err));
}

bool try_put(const struct profile *snapshot, bool *added)
{
	SCOPED(buf_deinit) struct buf file = { 0 };
	must(snapshot_encode(snapshot, &file, &err));
	return store_put(store, snapshot, &file, now, added, &err);
}

bool put(const struct profile *snapshot)
{
	bool added;
	must(try_put(snapshot, &added));
	return added;
}

static void count_added(void *context, bool added, const struct error *failure)
{
	*(_Atomic int *)context += added && !failure;
}

void fill(unsigned first, int64_t from, int64_t to, int64_t every)
{
	static _Atomic int added;
	size_t before = stored.count;
	added = 0;
	for (int64_t start = from; start < to; start += every) {
		for (unsigned host = first; host < first + 2; host++) {
			vec_push(&stored, made_snapshot(host, start));
			struct buf file = { (uint8_t *)"", 2000 };
			store_submit(store, stored.items[stored.count - 1], &file, now, count_added,
				     &added);
		}
	}
	assert_false(put(stored.items[stored.count - 1]));
	assert_int_equal(added, stored.count - before);
}

void prune(void)
{
	for (bool more = true; more;)
		must(store_prune(store, now, &more, &err));
}

bool go_on(void *context, size_t bytes, struct error *failure)
{
	(void)context;
	(void)bytes;
	(void)failure;
	return true;
}

void check_merge(const struct question *question, bool summed)
{
	SCOPED(selector_release)
	struct selector *selector = selector_create(question->select ? question->select : "", &err);
	struct view view = { question->since, question->until, selector, true, true };
	const char *group_by = question->options.group_by;
	struct store_reading reading = { &view, summed ? (group_by ? group_by : "") : NULL,
					 .check = go_on };
	SCOPED(profile_release) struct profile *got = store_merge(store, &reading, &err);
	SCOPED(profile_release) struct profile *wanted = made_fleet_merge(&stored, &view);
	must(got);
	SCOPED(mem_release) char *got_text = made_summary(got, &question->options);
	SCOPED(mem_release) char *wanted_text = made_summary(wanted, &question->options);
	assert_contains(wanted_text, "app");
	assert_string_equal(got_text, wanted_text);
}

void check_everything(void)
{
	check_merge(&(struct question){ 1 }, true);
	check_merge(&(struct question){ 1 }, false);
}

struct profile *get(const struct profile *snapshot)
{
	SCOPED(buf_deinit) struct buf file = { 0 };
	if (!store_get(store, snapshot->id, &file, &err))
		return NULL;
	return snapshot_decode(file.data, file.size, GIB, &err);
}

bool holds(const struct profile *snapshot)
{
	SCOPED(profile_release) struct profile *got = get(snapshot);
	must(got || err.code == ENOENT);
	return got;
}

bool count_entry(void *context, const struct store_entry *entry, struct error *failure)
{
	(void)failure;
	*(int64_t *)context += entry->samples;
	return true;
}

int64_t snapshots_needed(void)
{
	int64_t before = store_status(store).snapshots_read;
	check_merge(&(struct question){ 1 }, true);
	return store_status(store).snapshots_read - before;
}
