// What a store must give back, whatever its engine: snapshots, named ones, and notes.
#include "store_fixture.h"

#include <errno.h>
#include <inttypes.h>

TEST(a_snapshot_counts_once_and_comes_back_whole)
{
	reopen();
	vec_push(&stored, made_snapshot(0, T0));
	const struct profile *snapshot = stored.items[0];
	assert_true(put(snapshot));
	assert_false(put(snapshot));
	reopen();
	assert_false(put(snapshot));
	fill(1, T0, T0 + MINUTE, 10 * SECOND);
	check_everything();

	SCOPED(profile_release) struct profile *got = get(snapshot);
	must(got);
	struct output_options options = { "all", "period", "host,pod,pid,tid,thread,waker,event" };
	SCOPED(mem_release) char *got_text = made_summary(got, &options);
	SCOPED(mem_release) char *wanted_text = made_summary(snapshot, &options);
	assert_string_equal(got_text, wanted_text);
	assert_memory_equal(got->id, snapshot->id, sizeof(got->id));
	assert_int_equal(got->frames.count, snapshot->frames.count);
	assert_int_equal(got->series.items[0].points.count, 5);

	int64_t samples = 0;
	must(store_list(store, PROFILE_REGULAR, T0 + 5 * SECOND, T0 + 20 * SECOND, count_entry,
			&samples, &err));
	assert_int_equal(samples, 5 * 30);
}

static bool list_name(void *context, const struct store_name *name, struct error *failure)
{
	(void)failure;
	buf_printf(context, "%s:%s:%" PRId64 " ", name->name, name->reason, name->snapshots);
	return true;
}

static void check_names(const char *wanted)
{
	SCOPED(buf_deinit) struct buf names = { 0 };
	must(store_list_names(store, 10, list_name, &names, &err));
	assert_string_equal(buf_text(&names), wanted);
}

TEST(named_snapshots_do_not_age_and_count_in_no_total)
{
	reopen();
	const char *odd = "x'); DROP TABLE snapshot; -- \\ \"";
	for (int i = 0; i < 3; i++, now += SECOND) {
		SCOPED(profile_release) struct profile *copy = made_snapshot(0, T0 + i * MINUTE);
		copy->kind = PROFILE_COPY;
		copy->name = profile_string(copy, i == 1 ? "b" : odd);
		copy->reason = profile_string(copy, i ? "new" : "old");
		put(copy);
	}
	now += 30 * DAY;
	fill(0, T0, T0 + 1, MINUTE);
	prune();
	check_everything();
	check_names("x'); DROP TABLE snapshot; -- \\ \":new:2 b:new:1 ");
	int64_t start, end;
	must(store_named_range(store, odd, &start, &end, &err));
	assert_true(start == T0 && end == T0 + 130 * SECOND);
	must(store_remove_named(store, odd, &err));
	check_names("b:new:1 ");
	assert_false(store_remove_named(store, odd, &err));
	assert_int_equal(err.code, ENOENT);
}

static bool list_note(void *context, const struct store_note *note, struct error *failure)
{
	(void)failure;
	buf_printf(context, "%s=%.*s ", note->key, (int)note->size, (const char *)note->data);
	return true;
}

TEST(the_latest_note_holds_until_it_expires)
{
	reopen();
	const struct store_note notes[] = {
		{ "t", "b'", now + 2, now + HOUR, "later", 5 },
		{ "t", "b'", now + 1, now + DAY, "earlier", 7 },
		{ "t", "a", now, now + DAY, "x", 1 },
		{ "u", "c", now, now + DAY, "y", 1 },
	};
	for (size_t i = 0; i < ARRAY_SIZE(notes); i++)
		must(store_put_note(store, &notes[i], &err));
	reopen();
	SCOPED(buf_deinit) struct buf text = { 0 };
	must(store_list_notes(store, "t", now + 5, list_note, &text, &err));
	must(store_list_notes(store, "t", now + HOUR, list_note, &text, &err));
	assert_string_equal(buf_text(&text), "a=x b'=later a=x ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(a_snapshot_counts_once_and_comes_back_whole, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(named_snapshots_do_not_age_and_count_in_no_total,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(the_latest_note_holds_until_it_expires, set_up,
						tear_down),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
