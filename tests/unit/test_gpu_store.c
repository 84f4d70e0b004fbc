// The way from a source's calls, through its ring, to a snapshot and to /metrics.
#include <math.h>

#include "agent/gpu/outlet.h"
#include "agent/gpu/report.h"
#include "agent/gpu/ring.h"
#include "agent/gpu/sources.h"
#include "base/clock.h"
#include "tests/unit/unit.h"

#define NONE PERFSNAP_NO_DEVICE

// A record's texts: the name, unit, help, process and cgroup, and then labels.
#define TEXTS(texts) texts, sizeof(texts)
#define POWER TEXTS("gpu_power\0watts\0Help.\0\0")
#define MEMORY_OF(process) TEXTS("gpu_process_memory\0bytes\0Help.\0" process "\0/pod")

struct bench {
	struct source {
		struct gpu_shared shared;
		struct gpu_outlet outlet;
		struct gpu_account account;
	} sources[2];
	struct gpu_store store;
	struct profile *profile;
	struct buf text;
};

static struct bench *bench_create(void)
{
	struct bench *bench = mem_zeroed(1, sizeof(*bench));
	bench->store = (struct gpu_store){ 100 * MILLISECOND, SECOND, MINUTE };
	for (uint32_t rank = 0; rank < ARRAY_SIZE(bench->sources); rank++) {
		struct source *source = &bench->sources[rank];
		source->account = (struct gpu_account){ "a test's source", rank };
		gpu_outlet_init(&source->outlet, &source->shared);
	}
	return bench;
}

static void bench_release(struct bench **bench)
{
	for (size_t i = 0; i < ARRAY_SIZE((*bench)->sources); i++)
		gpu_outlet_deinit(&(*bench)->sources[i].outlet);
	gpu_store_deinit(&(*bench)->store);
	profile_destroy((*bench)->profile);
	buf_deinit(&(*bench)->text);
	free(*bench);
}

static struct perfsnap_host *host_of(struct bench *bench, int source)
{
	return &bench->sources[source].outlet.host;
}

static uint32_t add_gpu(struct bench *bench, int source, struct perfsnap_device device)
{
	return host_of(bench, source)->add_device(host_of(bench, source), &device);
}

static void collect(struct bench *bench, int source)
{
	gpu_store_collect(&bench->store, &bench->sources[source].shared,
			  &bench->sources[source].account);
}

// Unlike a source, it chooses the time. Each is collected at once, so they arrive in this order.
static void put(struct bench *bench, int source, struct gpu_record record, const char *text,
		size_t size)
{
	record.text_size = size;
	require(gpu_ring_write(&bench->sources[source].shared, &record, text));
	collect(bench, source);
}

static struct gpu_record at(int64_t time, double value, uint32_t device, uint32_t pid)
{
	return (struct gpu_record){ time, value, device, pid };
}

static void drain(struct bench *bench, int64_t end, int64_t wall_offset)
{
	profile_destroy(bench->profile);
	bench->profile = profile_create();
	collect(bench, 0);
	collect(bench, 1);
	gpu_report_drain(&bench->store, end, wall_offset, bench->profile);
}

static const char *metrics(struct bench *bench, int64_t now)
{
	bench->text.size = 0;
	gpu_report_metrics(&bench->store, now, &bench->text);
	return buf_text(&bench->text);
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

TEST(a_drain_takes_a_half_open_window_in_wall_time)
{
	SCOPED(bench_release) struct bench *bench = bench_create();
	struct gpu_shared *shared = &bench->sources[0].shared;
	shared->head = shared->tail = UINT32_MAX - 40; // The first record wraps.
	put(bench, 0, at(999, 1, NONE, 0), POWER);
	put(bench, 0, at(1000, 2, NONE, 0), POWER);

	drain(bench, 1000, 50000);
	const struct profile_series *series = only_series(bench->profile);
	assert_string_equal(profile_text(bench->profile, series->unit), "watts");
	assert_int_equal(series->points.count, 1);
	assert_int_equal(series->points.items[0].time, 50999);

	drain(bench, 2000, 0);
	assert_int_equal(only_series(bench->profile)->points.count, 1);
	assert_true(only_series(bench->profile)->points.items[0].value == 2);
	drain(bench, 3000, 0);
	assert_int_equal(bench->profile->series.count, 0);
}

TEST(readings_that_wait_too_long_are_counted_once_and_the_newest_kept)
{
	SCOPED(bench_release) struct bench *bench = bench_create();
	bench->store.span = 60; // Nanoseconds, as the times are.
	for (int i = 1; i <= 1000; i++)
		put(bench, 0, at(i, i, NONE, 0), POWER);
	drain(bench, INT64_MAX, 0);
	const struct profile_series *series = only_series(bench->profile);
	assert_in_range(series->points.count, 60, 70);
	assert_true(series->points.items[series->points.count - 1].value == 1000);
	assert_int_equal(series->points.count + dropped(bench->profile), 1000);
	drain(bench, INT64_MAX, 0);
	assert_int_equal(dropped(bench->profile), 0);
	assert_int_equal(bench->sources[0].account.points, 0);
}

TEST(a_source_may_emit_more_often_than_it_is_asked)
{
	SCOPED(bench_release) struct bench *bench = bench_create();
	struct perfsnap_host *host = host_of(bench, 0);
	for (int i = 0; i < 5000; i++)
		host->emit(host, NONE, &(struct perfsnap_metric){ "ticks", "count" }, NULL, i);
	drain(bench, INT64_MAX, 0);
	assert_int_equal(only_series(bench->profile)->points.count, 5000);
}

TEST(a_full_ring_counts_what_it_refuses)
{
	SCOPED(bench_release) struct bench *bench = bench_create();
	bench->store.span = DAY;
	struct perfsnap_host *host = host_of(bench, 0);
	for (int i = 0; i < 30000; i++)
		host->emit(host, NONE, &(struct perfsnap_metric){ "flood", "count" }, NULL, i);
	drain(bench, INT64_MAX, 0);
	size_t fit = GPU_RING_BYTES / (sizeof(struct gpu_record) + sizeof("flood\0count\0\0\0"));
	assert_int_equal(only_series(bench->profile)->points.count, fit);
	assert_int_equal(dropped(bench->profile), 30000 - fit);
}

TEST(scribbles_in_shared_memory_are_dropped)
{
	SCOPED(bench_release) struct bench *bench = bench_create();
	put(bench, 0, at(10, 1, NONE, 0), POWER);
	put(bench, 0, at(9, 1, NONE, 0), POWER);
	put(bench, 0, at(INT64_MAX, 1, NONE, 0), POWER);
	put(bench, 0, at(11, 1, 0, 0), POWER);
	put(bench, 0, at(11, 1, NONE, 0), "endless", 7);
	put(bench, 0, at(11, 1, NONE, 0), TEXTS("a\0b\0\0\0\0key"));
	drain(bench, INT64_MAX, 0);
	assert_int_equal(only_series(bench->profile)->points.count, 1);
	assert_int_equal(dropped(bench->profile), 5);

	struct gpu_shared *shared = &bench->sources[0].shared;
	memset(shared, 0xa5, sizeof(*shared));
	shared->tail = 0;
	drain(bench, INT64_MAX, 0);
	assert_int_equal(bench->profile->series.count + bench->store.roster.count, 0);
}

TEST(what_a_source_may_and_may_not_emit)
{
#define TEN "abcdefghij"
#define FIFTY TEN TEN TEN TEN TEN
	static const struct {
		const char *name;
		bool kept;
		struct perfsnap_metric metric;
		const char *labels[11];
		double value;
	} cases[] = {
		{ "no help", true, { "a", "b" } },
		{ "a long help", true, { "a", "b", FIFTY FIFTY TEN TEN "123456\xc3\xa9" FIFTY } },
		{ "no unit", false, { "a" } },
		{ "the longest name", true, { FIFTY TEN "abc", "b" } },
		{ "a longer name", false, { FIFTY TEN "abcd", "b" } },
		{ "capitals", false, { "A", "b" } },
		{ "the agent's name", false, { "agent_samples", "count" } },
		{ "the host's counter",
		  false,
		  { "gpu_restarts", "count", "", PERFSNAP_METRIC_CUMULATIVE } },
		{ "flags from the future", true, { "a", "b", "", 0xf0 } },
		{ "four labels", true, { "a", "b" }, { "a", "1", "b", "1", "c", "1", "d", "1" } },
		{ "five labels",
		  false,
		  { "a", "b" },
		  { "a", "1", "b", "1", "c", "1", "d", "1", "e", "1" } },
		{ "160 bytes of labels", true, { "a", "b" }, { TEN, FIFTY FIFTY FIFTY } },
		{ "161 bytes of labels", false, { "a", "b" }, { TEN, FIFTY FIFTY FIFTY "x" } },
		{ "a key alone", false, { "a", "b" }, { "a" } },
		{ "a key twice", false, { "a", "b" }, { "a", "1", "b", "1", "a", "2" } },
		{ "the agent's label", false, { "a", "b" }, { "pid", "1" } },
		{ "a line break", false, { "a", "b" }, { "a", "1\n2" } },
		{ "not a number", false, { "a", "b" }, .value = NAN },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		SCOPED(bench_release) struct bench *bench = bench_create();
		struct perfsnap_host *host = host_of(bench, 0);
		host->emit(host, NONE, &cases[i].metric, cases[i].labels, cases[i].value);
		drain(bench, INT64_MAX, 0);
		if (bench->profile->series.count != cases[i].kept ||
		    dropped(bench->profile) == cases[i].kept)
			fail_msg("%s", cases[i].name);
	}
}

TEST(metrics_are_grouped_by_name_and_stale_ones_left_out)
{
	SCOPED(bench_release) struct bench *bench = bench_create();
	put(bench, 0, at(1, 1.5, NONE, 0), POWER);
	put(bench, 0, (struct gpu_record){ 1, 3, NONE, .flags = GPU_CUMULATIVE },
	    TEXTS("gpu_errors\0count\0a\\b\0\0"));
	put(bench, 0, at(1, 2, NONE, 0), TEXTS("gpu_power\0watts\0Help.\0\0\0rail\0a \"b\""));
	assert_contains(metrics(bench, SECOND), "# HELP perfsnap_gpu_errors_total a\\\\b\n"
						"# TYPE perfsnap_gpu_errors_total counter\n"
						"perfsnap_gpu_errors_total 3\n"
						"# HELP perfsnap_gpu_power_watts Help.\n"
						"# TYPE perfsnap_gpu_power_watts gauge\n"
						"perfsnap_gpu_power_watts 1.5\n"
						"perfsnap_gpu_power_watts{rail=\"a \\\"b\\\"\"} 2\n"
						"# HELP perfsnap_gpu_dropped");
	assert_null(strstr(metrics(bench, MINUTE), "watts"));
}

TEST(a_counter_that_takes_turns_stays_fresh_between_them)
{
	SCOPED(bench_release) struct bench *bench = bench_create();
	put(bench, 0, at(1, 1, NONE, 0), POWER);
	drain(bench, INT64_MAX, 0);
	gpu_store_retire(&bench->store, 8 * SECOND);
	put(bench, 0, at(8 * SECOND, 2, NONE, 0), POWER);
	assert_contains(metrics(bench, 16 * SECOND), "watts 2\n");
	assert_null(strstr(metrics(bench, 30 * SECOND), "watts"));
}

TEST(two_sources_give_a_gpu_one_set_of_labels_and_each_series_once)
{
	SCOPED(bench_release) struct bench *bench = bench_create();
	uint32_t second =
		add_gpu(bench, 1, (struct perfsnap_device){ "00000000:C2:00.0", "amd", "0x740f" });
	put(bench, 1, at(1, 1, second, 0), POWER);
	add_gpu(bench, 0, (struct perfsnap_device){ "0000:00:02.0", "intel" });
	add_gpu(bench, 0, (struct perfsnap_device){ "0000:c1:00.0", "amd", "MI210" });
	uint32_t first =
		add_gpu(bench, 0, (struct perfsnap_device){ "0000:c2:00.0", "amd", "MI210" });
	assert_int_equal(add_gpu(bench, 0, (struct perfsnap_device){ "0000:C2:00.0" }), first);

	put(bench, 0, at(2, 2, first, 0), POWER);
	put(bench, 1, at(3, -1, second, 0), POWER);
	put(bench, 1, at(6 * SECOND, 3, second, 0), POWER); // The first has fallen silent.
	put(bench, 0, at(7 * SECOND, 4, first, 0), POWER);
	put(bench, 1, at(8 * SECOND, -1, second, 0), POWER);
	drain(bench, INT64_MAX, 0);
	const struct profile_series *series = only_series(bench->profile);
	assert_int_equal(series->points.count, 4);
	for (size_t i = 0; i < series->points.count; i++)
		assert_int_equal(series->points.items[i].value, i + 1);
	assert_int_equal(dropped(bench->profile), 0);
	assert_contains(metrics(bench, 8 * SECOND),
			"{gpu=\"1\",vendor=\"amd\",model=\"MI210\",pci=\"0000:c2:00.0\"} 4\n");
}

TEST(devices_past_the_limit_cost_only_their_readings)
{
	SCOPED(bench_release) struct bench *bench = bench_create();
	for (uint32_t i = 0; i < PERFSNAP_MAX_DEVICES + 2; i++) {
		SCOPED(mem_release) char *address = mem_printf("gpu%u", i);
		uint32_t device = add_gpu(bench, 0, (struct perfsnap_device){ address });
		assert_int_equal(device, MIN(i, PERFSNAP_MAX_DEVICES));
		put(bench, 0, at(1, 1, device, 0), POWER);
	}
	drain(bench, INT64_MAX, 0);
	assert_int_equal(bench->profile->series.count, PERFSNAP_MAX_DEVICES);
	assert_int_equal(dropped(bench->profile), 2);
}

TEST(processes_that_come_and_go_never_fill_the_store)
{
	SCOPED(bench_release) struct bench *bench = bench_create();
	uint32_t pid = 1;
	for (int64_t now = SECOND; pid < 3 * GPU_MAX_PROCESS_SERIES; now += SECOND) {
		for (int i = 0; i < 1000; i++)
			put(bench, 0, at(now, 1, NONE, pid++), MEMORY_OF("job"));
		gpu_store_retire(&bench->store, now + 10 * SECOND); // Not those that still wait.
		drain(bench, INT64_MAX, 0);
		assert_int_equal(bench->profile->series.count, 1000);
		assert_int_equal(dropped(bench->profile), 0);
	}
	gpu_store_retire(&bench->store, MINUTE);
	assert_int_equal(bench->store.series.count + bench->store.by_key.count, 0);
}

TEST(a_source_with_too_many_series_costs_only_its_own)
{
	SCOPED(bench_release) struct bench *bench = bench_create();
	for (uint32_t pid = 1; pid <= GPU_MAX_PROCESS_SERIES + 3; pid++)
		put(bench, 0, at(1, 1, NONE, pid), MEMORY_OF("job"));
	put(bench, 0, at(1, 1, NONE, 0), POWER);
	put(bench, 1, at(1, 1, NONE, 99999), MEMORY_OF("job"));
	drain(bench, INT64_MAX, 0);
	assert_int_equal(bench->profile->series.count, GPU_MAX_PROCESS_SERIES + 2);
	assert_int_equal(dropped(bench->profile), 3);
}

static bool is_not_secret(const void *context, const char *const *labels)
{
	return strcmp(labels[3], context) != 0;
}

TEST(a_renamed_process_is_judged_anew_and_shown_once)
{
	SCOPED(bench_release) struct bench *bench = bench_create();
	bench->store.censor = (struct gpu_censor){ is_not_secret, "secret" };
	put(bench, 0, at(1, 1, NONE, 7), MEMORY_OF("python"));
	put(bench, 0, at(2, 2, NONE, 7), MEMORY_OF("trainer"));
	assert_contains(metrics(bench, 3), "{pid=\"7\",process=\"trainer\",cgroup=\"/pod\"} 2\n");
	assert_null(strstr(metrics(bench, 3), "python"));
	put(bench, 0, at(3, 3, NONE, 7), MEMORY_OF("secret"));
	assert_null(strstr(metrics(bench, 3), "pid="));
	drain(bench, INT64_MAX, 0);
	assert_int_equal(bench->profile->series.count, 2);
	assert_int_equal(dropped(bench->profile), 0);
}

TEST(holders_are_listed_once_and_for_as_long_as_they_are_heard_of)
{
	SCOPED(bench_release) struct bench *bench = bench_create();
	uint32_t a = add_gpu(bench, 0, (struct perfsnap_device){ "a" });
	uint32_t b = add_gpu(bench, 0, (struct perfsnap_device){ "b" });
	put(bench, 0, at(SECOND, 0, a, 9), MEMORY_OF("job"));
	put(bench, 0, at(SECOND, 0, a, 7), MEMORY_OF("job"));
	put(bench, 0, at(3 * SECOND, 0, b, 9), MEMORY_OF("job"));
	put(bench, 0, at(3 * SECOND, 0, NONE, 8), TEXTS("open_files\0count\0\0job\0"));
	gpu_pid_list pids = { 0 };
	gpu_report_holders(&bench->store, 3 * SECOND, &pids);
	assert_int_equal(pids.count, 2);
	assert_memory_equal(pids.items, ((int32_t[]){ 7, 9 }), 2 * sizeof(int32_t));
	gpu_report_holders(&bench->store, 5 * SECOND, &pids);
	assert_int_equal(pids.count, 1);
	assert_int_equal(pids.items[0], 9);
	vec_free(&pids);
}

TEST(a_pid_gets_its_name_from_proc_and_one_that_is_gone_has_no_series)
{
	SCOPED(bench_release) struct bench *bench = bench_create();
	struct perfsnap_host *host = host_of(bench, 0);
	const uint32_t pids[] = { getpid(), 0, INT32_MAX, UINT32_MAX };
	for (size_t i = 0; i < ARRAY_SIZE(pids); i++)
		host->emit_process(host, NONE, pids[i], &gpu_metrics[GPU_PROCESS_MEMORY], NULL, 1);
	drain(bench, INT64_MAX, 0);
	assert_string_equal(
		profile_label_value(bench->profile, only_series(bench->profile)->labels, "process"),
		"test_gpu_store");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_drain_takes_a_half_open_window_in_wall_time),
		cmocka_unit_test(readings_that_wait_too_long_are_counted_once_and_the_newest_kept),
		cmocka_unit_test(a_source_may_emit_more_often_than_it_is_asked),
		cmocka_unit_test(a_full_ring_counts_what_it_refuses),
		cmocka_unit_test(scribbles_in_shared_memory_are_dropped),
		cmocka_unit_test(what_a_source_may_and_may_not_emit),
		cmocka_unit_test(metrics_are_grouped_by_name_and_stale_ones_left_out),
		cmocka_unit_test(a_counter_that_takes_turns_stays_fresh_between_them),
		cmocka_unit_test(two_sources_give_a_gpu_one_set_of_labels_and_each_series_once),
		cmocka_unit_test(devices_past_the_limit_cost_only_their_readings),
		cmocka_unit_test(processes_that_come_and_go_never_fill_the_store),
		cmocka_unit_test(a_source_with_too_many_series_costs_only_its_own),
		cmocka_unit_test(a_renamed_process_is_judged_anew_and_shown_once),
		cmocka_unit_test(holders_are_listed_once_and_for_as_long_as_they_are_heard_of),
		cmocka_unit_test(a_pid_gets_its_name_from_proc_and_one_that_is_gone_has_no_series),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
