// The SQLite engine, with a clock and a disk that the tests control.
#include "unit.h"

#include <errno.h>

#include "base/clock.h"
#include "base/units.h"
#include "profile/snapshot.h"
#include "temp_folder.h"
#include "tools/collector/store.h"
#include "tools/collector/store/sqlite/schema.h"

#define NOW (20000 * DAY)

// SQLite's own file layer, with its writes and syncs of the log watched.
static struct {
	sqlite3_vfs *real, vfs;
	sqlite3_io_methods real_methods, methods;
	int countdown; // The call that takes it to 0 fails.
	bool unsynced;
} disk;

static int watched_write(sqlite3_file *file, const void *data, int size, sqlite3_int64 offset)
{
	if (--disk.countdown == 0)
		return SQLITE_FULL;
	disk.unsynced = true;
	return disk.real_methods.xWrite(file, data, size, offset);
}

static int watched_sync(sqlite3_file *file, int flags)
{
	if (--disk.countdown == 0)
		return SQLITE_IOERR_FSYNC;
	disk.unsynced = false;
	return disk.real_methods.xSync(file, flags);
}

static int watched_open(sqlite3_vfs *vfs, const char *path, sqlite3_file *file, int flags, int *out)
{
	(void)vfs;
	int result = disk.real->xOpen(disk.real, path, file, flags, out);
	if (result == SQLITE_OK && flags & SQLITE_OPEN_WAL) {
		disk.methods = disk.real_methods = *file->pMethods;
		disk.methods.xWrite = watched_write;
		disk.methods.xSync = watched_sync;
		file->pMethods = &disk.methods;
	}
	return result;
}

static int watch_disk(void **state)
{
	(void)state;
	disk.real = sqlite3_vfs_find(NULL);
	disk.vfs = *disk.real;
	disk.vfs.zName = "watched";
	disk.vfs.xOpen = watched_open;
	return sqlite3_vfs_register(&disk.vfs, true);
}

static struct store *open_store(void)
{
	struct error err;
	struct store *store =
		store_open(&(struct store_config){ "data", DAY, GIB, MIB, MIB }, &err);
	require(store);
	return store;
}

enum outcome { FAILED, ADDED, DUPLICATE };

static enum outcome put(struct store *store, uint8_t id, int64_t now)
{
	struct error err;
	SCOPED(profile_release) struct profile *snapshot = profile_create();
	SCOPED(buf_deinit) struct buf data = { 0 };
	memset(snapshot->id, id, sizeof(snapshot->id));
	snapshot->start = id * SECOND;
	snapshot->end = snapshot->start + SECOND;
	uint32_t frame = profile_named_frame(snapshot, units_size(id).text, FRAME_NATIVE);
	vec_push(&snapshot->samples,
		 (struct profile_sample){ snapshot->start, 1, 1,
					  profile_event(snapshot, "e", "count", 1),
					  .stack = profile_stack(snapshot, 0, frame) });
	require(snapshot_encode(snapshot, &data, &err));
	bool added;
	if (!store_put(store, snapshot, &data, now, &added, &err))
		return FAILED;
	return added ? ADDED : DUPLICATE;
}

static bool holds(struct store *store, uint8_t id)
{
	uint8_t whole[PROFILE_ID_BYTES];
	SCOPED(buf_deinit) struct buf data = { 0 };
	memset(whole, id, sizeof(whole));
	struct error err;
	if (!store_get(store, whole, &data, &err))
		return false;
	SCOPED(profile_release)
	struct profile *snapshot = snapshot_decode(data.data, data.size, GIB, &err);
	require(snapshot && snapshot->functions.count == 2);
	assert_string_equal(profile_text(snapshot, snapshot->functions.items[1].name),
			    units_size(id).text);
	return true;
}

TEST(a_snapshot_is_synced_before_it_is_acknowledged_whichever_write_fails)
{
	struct store *store = open_store();
	uint8_t id = 0;
	for (bool failed = true; failed;) {
		disk.countdown = ++id;
		enum outcome first = put(store, id, NOW);
		failed = disk.countdown <= 0;
		disk.countdown = 0;
		assert_int_equal(first, failed ? FAILED : ADDED);
		if (failed) {
			assert_false(holds(store, id));
			assert_int_equal(store_status(store).snapshots, id - 1);
			assert_int_equal(put(store, id, NOW), ADDED);
		}
		assert_false(disk.unsynced);
	}
	assert_true(id > 10);
	store_close(store);

	store = open_store();
	assert_int_equal(store_status(store).snapshots, id);
	for (; id; id--) {
		assert_int_equal(put(store, id, NOW), DUPLICATE);
		assert_true(holds(store, id));
	}
	store_close(store);
}

static void prune(struct store *store, int64_t now)
{
	for (bool more = true; more;)
		require(store_prune(store, now, &more, &(struct error){ 0 }));
}

TEST(retention_goes_by_arrival_and_to_the_nanosecond)
{
	struct store *store = open_store();
	for (uint8_t id = 2; id < 100; id++)
		assert_int_equal(put(store, id, NOW), ADDED);
	assert_int_equal(put(store, 1, NOW + HOUR), ADDED);
	prune(store, NOW + DAY);
	assert_int_equal(store_status(store).snapshots, 99);
	prune(store, NOW + DAY + 1);
	struct store_status status = store_status(store);
	assert_int_equal(status.snapshots, 1);
	assert_int_equal(status.removed_by_age, 98);
	assert_int_equal(status.last, 2 * SECOND);
	assert_true(holds(store, 1) && !holds(store, 2));
	store_close(store);
}

static int64_t number(sqlite3 *db, const char *query)
{
	int64_t value;
	require(sql_number(db, query, NULL, 0, &value, &(struct error){ 0 }));
	return value;
}

TEST(a_migration_happens_wholly_or_not_at_all)
{
	struct error err;
	SCOPED(sql_release)
	sqlite3 *db = sql_open("a.db", SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, &err);
	const char *scripts[] = { "CREATE TABLE t (n); INSERT INTO t VALUES (1)", NULL, NULL };
	require(db && schema_migrate(db, scripts, &err));

	scripts[1] = "UPDATE t SET n = n + 1; UPDATE absent SET n = 0";
	assert_false(schema_migrate(db, scripts, &err));
	assert_contains(err.text, "migrate to schema version 2");
	assert_int_equal(number(db, "PRAGMA user_version"), 1);

	scripts[1] = "UPDATE t SET n = n + 1";
	for (int i = 0; i < 2; i++)
		assert_true(schema_migrate(db, scripts, &err));
	assert_int_equal(number(db, "SELECT n FROM t"), 2);

	scripts[1] = NULL;
	assert_false(schema_migrate(db, scripts, &err));
	assert_int_equal(err.code, ENOTSUP);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(
			a_snapshot_is_synced_before_it_is_acknowledged_whichever_write_fails,
			temp_folder_enter, temp_folder_leave),
		cmocka_unit_test_setup_teardown(retention_goes_by_arrival_and_to_the_nanosecond,
						temp_folder_enter, temp_folder_leave),
		cmocka_unit_test_setup_teardown(a_migration_happens_wholly_or_not_at_all,
						temp_folder_enter, temp_folder_leave),
	};
	return cmocka_run_group_tests(tests, watch_disk, NULL);
}
