// That a store is right when writes fail and collectors race, whatever its engine.
#include "store_fixture.h"

#include <errno.h>

// The real engine, with the faults of a network and of collectors that race.
static struct {
	const struct engine_ops *real;
	struct engine_ops ops;
	enum { DELIVERED, REQUEST_LOST, REPLY_LOST } fate;
	bool lagging; // Rows come without their data.
	struct engine_chunk chunk; // The last that was sent.
} faulty;

static bool faulty_write(struct engine *engine, const struct engine_chunk *chunk,
			 struct engine_snapshot *rows, size_t count, int64_t time,
			 struct error *failure)
{
	faulty.chunk = chunk ? *chunk : faulty.chunk;
	return (faulty.fate == REQUEST_LOST ||
		faulty.real->write(engine, chunk, rows, count, time, failure)) &&
	       (faulty.fate == DELIVERED || error_set(failure, EAGAIN, "no reply"));
}

struct doubling {
	engine_snapshot_visitor *visit;
	void *context;
};

static bool visit_twice(void *context, const struct engine_snapshot *row, struct error *failure)
{
	struct doubling *doubling = context;
	struct engine_snapshot first = *row, second = *row;
	first.size = second.size = faulty.lagging ? 0 : row->size;
	first.mark /= 2;
	second.mark -= first.mark;
	return doubling->visit(doubling->context, &first, failure) &&
	       doubling->visit(doubling->context, &second, failure);
}

static bool faulty_scan(struct engine *engine, const struct engine_scan *scan,
			engine_snapshot_visitor *visit, void *context, struct error *failure)
{
	return faulty.real->scan(engine, scan, visit_twice, &(struct doubling){ visit, context },
				 failure);
}

static void open_faulty(bool shared)
{
	struct engine *engine = (config.clickhouse.url ? clickhouse_engine_open
						       : sqlite_engine_open)(&config, &err);
	must(engine);
	faulty.real = engine->ops;
	faulty.ops = *engine->ops;
	faulty.ops.write = faulty_write;
	faulty.ops.scan = faulty_scan;
	engine->ops = &faulty.ops;
	engine->write_period = 0;
	engine->shared = shared;
	must(store = store_open_engine(&config, engine, &err));
}

TEST(failed_writes_and_doubled_or_late_rows_change_no_total)
{
	open_faulty(config.clickhouse.url);
	for (int i = 0; i < 6; i++) {
		vec_push(&stored, made_snapshot(0, T0 + 10 * SECOND * i));
		faulty.fate = i % 3;
		assert_int_equal(try_put(stored.items[i], &(bool){ false }),
				 faulty.fate == DELIVERED);
	}
	faulty.fate = DELIVERED;
	for (int i = 0; i < 6; i++)
		assert_int_equal(put(stored.items[i]), i % 3 == REQUEST_LOST);
	check_everything();
	faulty.lagging = true;
	must(store_roll_up(store, now, &err));
	faulty.lagging = false;
	must(store_roll_up(store, now, &err));
	assert_int_equal(snapshots_needed(), 0);
}

// Gives the dictionary that the snapshot went into.
static int64_t put_new_stack(int64_t pause)
{
	now += pause;
	struct profile *snapshot = made_snapshot(0, T0 + 10 * SECOND * (int64_t)stored.count);
	SCOPED(mem_release) char *name = mem_printf("new%zu", stored.count);
	snapshot->samples.items[0].stack =
		profile_stack(snapshot, 0, profile_named_frame(snapshot, name, FRAME_NATIVE));
	vec_push(&stored, snapshot);
	bool added = false;
	try_put(snapshot, &added);
	// The second is answered once the intake is done with the first.
	assert_int_equal(try_put(snapshot, &(bool){ false }), added);
	return faulty.chunk.dictionary;
}

TEST(a_shared_dictionary_is_claimed_for_an_hour_after_its_last_stored_chunk)
{
	open_faulty(true);
	int64_t first = put_new_stack(0);
	for (int i = 0; i < 3; i++) {
		assert_int_equal(put_new_stack(50 * MINUTE), first);
		assert_int_equal(faulty.chunk.last_use, now + HOUR);
	}
	faulty.fate = REPLY_LOST;
	assert_int_equal(put_new_stack(50 * MINUTE), first);
	faulty.fate = DELIVERED;
	assert_true(put_new_stack(20 * MINUTE) > first);
	check_everything();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(
			failed_writes_and_doubled_or_late_rows_change_no_total, set_up, tear_down),
		cmocka_unit_test_setup_teardown(
			a_shared_dictionary_is_claimed_for_an_hour_after_its_last_stored_chunk,
			set_up, tear_down),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
