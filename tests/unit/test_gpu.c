// The parts of agent/gpu that need no library. tests/e2e/test_gpu.py runs the whole, with it.
#include <math.h>
#include <signal.h>

#include "agent/gpu/amd_sysfs.h"
#include "agent/gpu/blame.h"
#include "agent/gpu/poller.h"
#include "agent/gpu/store.h"
#include "tests/unit/unit.h"

struct bench {
	struct gpu_shared shared;
	struct gpu_store store;
	gpu_series_ids ids;
	struct profile *profile;
};

static struct bench *bench_create(void)
{
	struct bench *bench = mem_zeroed(1, sizeof(*bench));
	bench->store = (struct gpu_store){ 100 * MILLISECOND, SECOND, MINUTE };
	bench->profile = profile_create();
	return bench;
}

static void bench_release(struct bench **bench)
{
	gpu_store_deinit(&(*bench)->store);
	vec_free(&(*bench)->ids);
	profile_destroy((*bench)->profile);
	free(*bench);
}

static uint32_t declare(struct bench *bench, struct gpu_series_info info)
{
	bench->shared.series[bench->shared.series_count] = info;
	return ++bench->shared.series_count;
}

static void put(struct bench *bench, uint32_t series, int64_t time, double value)
{
	bench->shared.ring[bench->shared.head++ % GPU_RING_READINGS] =
		(struct gpu_reading){ time, value, series };
}

static void drain(struct bench *bench, int64_t end, int64_t wall_offset)
{
	profile_destroy(bench->profile);
	bench->profile = profile_create();
	gpu_store_collect(&bench->store, &bench->shared, &bench->ids);
	gpu_store_drain(&bench->store, end, wall_offset, bench->profile);
}

static uint64_t dropped(const struct profile *profile)
{
	vec_each(loss, &profile->losses)
		if (strcmp(profile_text(profile, loss->name), "dropped_gpu_readings") == 0)
			return loss->count;
	return 0;
}

static const struct profile_series *only_series(const struct profile *profile)
{
	require(profile->series.count == 1);
	return &profile->series.items[0];
}

static const struct gpu_series_info power = { "gpu_power", "watts", "Help.", "gpu\0007" };

TEST(a_drain_takes_a_half_open_window_in_wall_time)
{
	SCOPED(bench_release) struct bench *bench = bench_create();
	bench->shared.head = bench->shared.tail = UINT32_MAX; // The positions wrap.
	uint32_t id = declare(bench, power);
	put(bench, id, 999, 1);
	put(bench, id, 1000, 2);

	drain(bench, 1000, 50000);
	const struct profile_series *series = only_series(bench->profile);
	assert_string_equal(profile_text(bench->profile, series->unit), "watts");
	assert_string_equal(profile_label_value(bench->profile, series->labels, "gpu"), "7");
	assert_int_equal(series->points.count, 1);
	assert_int_equal(series->points.items[0].time, 50999);

	drain(bench, 2000, 0);
	assert_int_equal(only_series(bench->profile)->points.count, 1);
	assert_true(only_series(bench->profile)->points.items[0].value == 2);
	drain(bench, 3000, 0);
	assert_int_equal(bench->profile->series.count, 0);
}

TEST(a_new_child_continues_the_series_under_other_ids)
{
	SCOPED(bench_release) struct bench *bench = bench_create();
	put(bench, declare(bench, power), 1, 1);
	drain(bench, 0, 0);
	memset(&bench->shared, 0, sizeof(bench->shared));
	vec_free(&bench->ids);
	declare(bench, (struct gpu_series_info){ "gpu_clock", "hertz" });
	put(bench, declare(bench, power), 2, 2);
	drain(bench, 3, 0);
	assert_int_equal(only_series(bench->profile)->points.count, 2);
	assert_int_equal(bench->store.series.count, 2);
}

TEST(readings_that_wait_too_long_are_counted_once_and_the_newest_kept)
{
	SCOPED(bench_release) struct bench *bench = bench_create();
	uint32_t id = declare(bench, power);
	for (int i = 1; i <= 1000; i++)
		put(bench, id, i, i);
	drain(bench, INT64_MAX, 0);
	const struct profile_series *series = only_series(bench->profile);
	assert_in_range(series->points.count, 60, 70);
	assert_true(series->points.items[series->points.count - 1].value == 1000);
	assert_int_equal(series->points.count + dropped(bench->profile), 1000);
	drain(bench, INT64_MAX, 0);
	assert_int_equal(dropped(bench->profile), 0);
}

TEST(scribbles_in_shared_memory_are_dropped)
{
	SCOPED(bench_release) struct bench *bench = bench_create();
	uint32_t id = declare(bench, power);
	struct gpu_series_info endless;
	memset(&endless, 'x', sizeof(endless));
	put(bench, id, 10, 1);
	put(bench, id, 9, 1);
	put(bench, id, INT64_MAX, 1);
	put(bench, id, 11, NAN);
	put(bench, 0, 11, 1);
	put(bench, 99, 11, 1);
	put(bench, declare(bench, endless), 11, 1);
	put(bench, declare(bench, (struct gpu_series_info){ "a b", "c" }), 11, 1);
	drain(bench, INT64_MAX, 0);
	assert_int_equal(only_series(bench->profile)->points.count, 1);
	assert_int_equal(dropped(bench->profile), 7);

	memset(&bench->shared, 0xa5, sizeof(bench->shared));
	bench->shared.tail = 0;
	drain(bench, INT64_MAX, 0);
	assert_int_equal(bench->profile->series.count, 0);
}

TEST(metrics_are_grouped_by_name_and_stale_ones_left_out)
{
	SCOPED(bench_release) struct bench *bench = bench_create();
	struct gpu_series_info errors = { "gpu_errors", "count", "Help.", .cumulative = 1 };
	struct gpu_series_info other = { "gpu_power", "watts", "Help.", "model\0a \"b\"" };
	put(bench, declare(bench, power), 1, 1.5);
	put(bench, declare(bench, errors), 1, 3);
	put(bench, declare(bench, other), 1, 2);
	drain(bench, INT64_MAX, 0);

	SCOPED(buf_deinit) struct buf text = { 0 };
	gpu_store_write_metrics(&bench->store, SECOND, &text);
	assert_contains(buf_text(&text), "# TYPE perfsnap_gpu_power_watts gauge\n"
					 "perfsnap_gpu_power_watts{gpu=\"7\"} 1.5\n"
					 "perfsnap_gpu_power_watts{model=\"a \\\"b\\\"\"} 2\n"
					 "# HELP perfsnap_gpu_errors_total Help.\n"
					 "# TYPE perfsnap_gpu_errors_total counter\n"
					 "perfsnap_gpu_errors_total 3\n"
					 "# HELP perfsnap_gpu_dropped");
	text.size = 0;
	gpu_store_write_metrics(&bench->store, MINUTE, &text);
	assert_null(strstr(buf_text(&text), "watts"));
}

static enum gpu_status flood_open(struct gpu_host *host, enum gpu_way way, void **state,
				  uint32_t *device_count)
{
	(void)way;
	*state = host;
	*device_count = 1;
	return GPU_OK;
}

static enum gpu_status flood_read(void *state, uint32_t device, uint32_t probe, enum gpu_way way)
{
	(void)device, (void)probe, (void)way;
	struct gpu_host *host = state;
	uint32_t series = host->declare(host, &(struct perfsnap_metric){ "gpu_flood", "count", "" },
					(const char *[]){ NULL });
	for (int i = 0; i < GPU_RING_READINGS + 5; i++)
		host->emit(host, series, i);
	raise(SIGTERM);
	return GPU_OK;
}

static void flood_close(void *state)
{
	(void)state;
}

TEST(a_full_ring_counts_what_it_refuses)
{
	SCOPED(bench_release) struct bench *bench = bench_create();
	bench->store.span = DAY;
	bench->shared.settings = (struct gpu_settings){ SECOND, SECOND };
	struct gpu_source_ops ops = {
		"flood", &(struct gpu_probe){ "all" }, 1, NULL, flood_open, flood_read, flood_close,
	};
	assert_int_equal(gpu_poll(&ops, &bench->shared), EXIT_SUCCESS);
	drain(bench, INT64_MAX, 0);
	assert_int_equal(only_series(bench->profile)->points.count, GPU_RING_READINGS);
	assert_int_equal(dropped(bench->profile), 5);
}

static struct gpu_call reading(enum gpu_way way, uint32_t device, uint32_t probe)
{
	return (struct gpu_call){ GPU_READING, way, device, probe };
}

TEST(a_crash_moves_one_reading_to_the_fallback_and_another_rests_it)
{
	struct gpu_blame blame = { 0 };
	const struct gpu_device_cautions *device = &blame.cautions.devices[3];
	assert_int_equal(gpu_blame(&blame, GPU_CRASHED, reading(GPU_WAY_FIRST, 3, 2), 0, 0).delay,
			 0);
	assert_int_equal(device->by_fallback, 4);
	assert_int_equal(device->resting, 0);
	assert_int_equal(blame.cautions.devices[2].by_fallback, 0);

	gpu_blame(&blame, GPU_CRASHED, reading(GPU_WAY_FALLBACK, 3, 2), 0, SECOND);
	assert_int_equal(device->resting, 4);
	assert_int_equal(device->rest_end, SECOND + GPU_FIRST_REST);
}

TEST(hangs_rest_a_reading_then_its_device_for_ever_longer)
{
	struct gpu_blame blame = { 0 };
	const struct gpu_device_cautions *device = &blame.cautions.devices[0];
	gpu_blame(&blame, GPU_HUNG, reading(GPU_WAY_FIRST, 0, 0), 0, 0);
	gpu_blame(&blame, GPU_HUNG, reading(GPU_WAY_FALLBACK, 0, 0), 0, 0);
	assert_int_equal(device->resting, 1);
	assert_int_equal(device->rest_end, 2 * GPU_FIRST_REST);
	for (int i = 0; i < 20; i++)
		gpu_blame(&blame, GPU_HUNG, reading(GPU_WAY_FIRST, 0, 1), 0, 0);
	assert_int_equal(device->resting, UINT32_MAX);
	assert_int_equal(device->rest_end, GPU_LONGEST_REST);

	gpu_blame(&blame, GPU_HUNG, reading(GPU_WAY_FIRST, 0, 3), 0, DAY);
	assert_int_equal(device->resting, 8);
	assert_int_equal(device->rest_end, DAY + GPU_FIRST_REST);
}

TEST(ends_that_teach_nothing_back_off)
{
	struct gpu_blame blame = { 0 };
	struct gpu_call call = reading(GPU_WAY_FIRST, 0, 0), senseless = reading(0, 9999, 9999);
	assert_int_equal(gpu_blame(&blame, GPU_ENDED_FROM_OUTSIDE, call, 0, 0).delay,
			 GPU_FIRST_DELAY);
	assert_int_equal(blame.cautions.devices[0].by_fallback, 0);
	assert_int_equal(gpu_blame(&blame, GPU_CRASHED, senseless, 0, 0).delay,
			 2 * GPU_FIRST_DELAY);
	for (int i = 0; i < 99; i++)
		gpu_blame(&blame, GPU_ENDED_FROM_OUTSIDE, call, 0, 0);
	assert_int_equal(blame.delay, GPU_LONGEST_DELAY);
	assert_int_equal(gpu_blame(&blame, GPU_ENDED_FROM_OUTSIDE, call, 0, HOUR).delay,
			 GPU_FIRST_DELAY);
}

TEST(a_crash_on_opening_tries_the_two_ways_in_turn)
{
	struct gpu_blame blame = { 0 };
	struct gpu_call call = { GPU_OPENING, GPU_WAY_FIRST };
	assert_int_equal(gpu_blame(&blame, GPU_CRASHED, call, 0, 0).delay, 0);
	assert_true(blame.cautions.open_by_fallback);
	call.way = GPU_WAY_FALLBACK;
	assert_int_equal(gpu_blame(&blame, GPU_CRASHED, call, 0, 0).delay, GPU_FIRST_DELAY);
	assert_false(blame.cautions.open_by_fallback);
}

TEST(the_drivers_files_are_parsed)
{
	static const struct {
		const char *name, *text;
		enum amd_probe probe;
		enum gpu_status status;
		double first, second;
	} cases[] = {
		{ "a number", "68719476736\n", AMD_MEMORY_TOTAL, GPU_OK, 68719476736 },
		{ "below zero", "-5000", AMD_EDGE_TEMPERATURE, GPU_OK, -5000 },
		{ "empty", "", AMD_BUSY, GPU_FAILED },
		{ "trailing text", "12x\n", AMD_BUSY, GPU_FAILED },
		{ "overflow", "99999999999999999999\n", AMD_POWER, GPU_FAILED },
		{ "a level", "0: 500Mhz \n1: 1700Mhz *\n", AMD_SHADER_CLOCK, GPU_OK, 1.7e9 },
		{ "deep sleep", "S: 19Mhz *\n0: 500Mhz \n", AMD_SHADER_CLOCK, GPU_OK, 19e6 },
		{ "no level in use", "0: 500Mhz \n", AMD_SHADER_CLOCK, GPU_FAILED },
		{ "a star alone", "*", AMD_MEMORY_CLOCK, GPU_FAILED },
		{ "deferred errors", "ue: 1\nce: 5\nde: 9\n", AMD_ECC, GPU_OK, 5, 1 },
		{ "one count", "ue: 1\n", AMD_ECC, GPU_FAILED },
		{ "an APU's table", "xx\2\1", AMD_THROTTLE, GPU_ABSENT },
		{ "a later table", "xx\1\4", AMD_THROTTLE, GPU_ABSENT },
		{ "a short table", "xx\1\3", AMD_THROTTLE, GPU_FAILED },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		double answers[2] = { 0 };
		enum gpu_status status = amd_sysfs_parse(cases[i].probe, cases[i].text,
							 strlen(cases[i].text), answers);
		if (status != cases[i].status || answers[0] != cases[i].first ||
		    answers[1] != cases[i].second)
			fail_msg("%s: status %d, answer %g", cases[i].name, status, answers[0]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_drain_takes_a_half_open_window_in_wall_time),
		cmocka_unit_test(a_new_child_continues_the_series_under_other_ids),
		cmocka_unit_test(readings_that_wait_too_long_are_counted_once_and_the_newest_kept),
		cmocka_unit_test(scribbles_in_shared_memory_are_dropped),
		cmocka_unit_test(metrics_are_grouped_by_name_and_stale_ones_left_out),
		cmocka_unit_test(a_full_ring_counts_what_it_refuses),
		cmocka_unit_test(a_crash_moves_one_reading_to_the_fallback_and_another_rests_it),
		cmocka_unit_test(hangs_rest_a_reading_then_its_device_for_ever_longer),
		cmocka_unit_test(ends_that_teach_nothing_back_off),
		cmocka_unit_test(a_crash_on_opening_tries_the_two_ways_in_turn),
		cmocka_unit_test(the_drivers_files_are_parsed),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
