// That a store keeps within its age and size, whatever its engine.
#include "store_fixture.h"

#include "base/text.h"

// Its stacks are nearly all of its size, and no other snapshot has them.
static struct profile *bulky(int64_t start)
{
	struct profile *snapshot = made_snapshot(0, start);
	vec_each(sample, &snapshot->samples) {
		uint8_t noise[2000];
		random_bytes(noise, sizeof(noise));
		SCOPED(buf_deinit) struct buf name = { 0 };
		text_append_hex(&name, noise, sizeof(noise));
		sample->stack = profile_stack(
			snapshot, 0, profile_named_frame(snapshot, buf_text(&name), FRAME_NATIVE));
	}
	return snapshot;
}

TEST(old_snapshots_go_with_their_rollups_and_stacks)
{
	config.retention = DAY;
	reopen();
	SCOPED(profile_release) struct profile *old = bulky(T0);
	put(old);
	for (int i = 1; i < 12; i++) {
		SCOPED(profile_release) struct profile *more = bulky(T0 + 10 * SECOND * i);
		put(more);
	}
	must(store_roll_up(store, now, &err));
	now += 18 * HOUR;
	fill(0, T0 + 5 * SECOND, T0 + MINUTE, 10 * SECOND); // Age goes by arrival.
	must(store_roll_up(store, now, &err));
	prune();
	int64_t bytes = store_status(store).bytes;
	assert_true(holds(old) && bytes > 800000);

	now += 12 * HOUR;
	prune();
	assert_false(holds(old));
	check_everything();
	must(store_roll_up(store, now, &err));
	check_everything();
	assert_true(store_status(store).bytes < bytes / 3);
	assert_int_equal(store_status(store).snapshots, stored.count);
}

TEST(past_the_size_limit_the_earliest_arrivals_go_with_their_stacks)
{
	config.max_bytes = MIB;
	config.retention = 4 * HOUR;
	reopen();
	for (int i = 0; i < 30; i++, now += 2 * MINUTE) {
		vec_push(&stored, bulky(T0 + 10 * SECOND * i));
		put(stored.items[i]);
		prune();
	}
	assert_true(store_status(store).bytes <= (int64_t)MIB);
	while (!holds(stored.items[0])) {
		profile_destroy(stored.items[0]);
		vec_remove(&stored, 0, 1);
	}
	assert_in_range(stored.count, 4, 15);
	check_everything();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(old_snapshots_go_with_their_rollups_and_stacks,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(
			past_the_size_limit_the_earliest_arrivals_go_with_their_stacks, set_up,
			tear_down),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
