// The agent's decisions that need no perf: windows, the rate, sizes, CPUs and the filter.
#include "tests/unit/unit.h"

#include "agent/pipeline/filter.h"
#include "agent/pipeline/governor.h"
#include "agent/pipeline/pace.h"
#include "agent/pipeline/windows.h"
#include "agent/record/sizes.h"
#include "host/cpus.h"
#include "tests/unit/sketch.h"

#define OFFSET (1000 * HOUR + 3 * SECOND)
#define PERIOD (20 * MILLISECOND)

TEST(windows_end_on_the_wall_clocks_multiples)
{
	static const struct {
		const char *name;
		int64_t start, offset, end;
	} cases[] = {
		{ "partway", 1 * SECOND, OFFSET, 7 * SECOND },
		{ "on a multiple", 7 * SECOND, OFFSET, 17 * SECOND },
		{ "a tenth is a window", 6 * SECOND, OFFSET, 7 * SECOND },
		{ "less joins the next", 6 * SECOND + 1, OFFSET, 17 * SECOND },
		{ "a clock before 1970", 1 * SECOND, -24 * SECOND, 4 * SECOND },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct windows windows = { 10 * SECOND };
		windows_begin(&windows, cases[i].start, cases[i].offset);
		if (windows.open.end != cases[i].end)
			fail_msg("%s", cases[i].name);
	}
}

TEST(windows_that_have_all_passed_become_one)
{
	struct windows windows = { 10 * SECOND };
	assert_int_equal(windows_last_end(&windows, HOUR), 0);
	windows_begin(&windows, SECOND, OFFSET);
	assert_int_equal(windows_last_end(&windows, 7 * SECOND - 1), 0);
	assert_int_equal(windows_last_end(&windows, 7 * SECOND), 7 * SECOND);
	assert_int_equal(windows_last_end(&windows, 37 * SECOND - 1), 27 * SECOND);
}

TEST(windows_follow_a_step_of_the_clock_but_not_its_jitter)
{
	struct windows windows = { 10 * SECOND };
	windows_begin(&windows, SECOND, OFFSET);
	assert_int_equal(windows_close(&windows, 7 * SECOND, OFFSET + 900).wall_offset, OFFSET);
	struct window moved = windows_close(&windows, 17 * SECOND, OFFSET + 4 * SECOND);
	assert_int_equal(moved.start, 7 * SECOND);
	assert_int_equal(moved.wall_offset, OFFSET + 4 * SECOND);
	assert_int_equal(windows.open.end, 23 * SECOND);
}

TEST(a_gap_is_shared_among_the_windows_that_it_crosses)
{
	static const int64_t parts[][2] = { { 5, 7 }, { 7, 17 }, { 17, 18 } };
	struct windows windows = { 10 * SECOND };
	windows_begin(&windows, SECOND, OFFSET);
	windows_add_gap(&windows, 5 * SECOND, GAP_OPEN, "why");
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		if (i == 2)
			windows_end_gap(&windows, 18 * SECOND);
		struct window window = windows_close(&windows, windows.open.end, OFFSET);
		require(window.gaps.count == 1);
		assert_int_equal(window.gaps.items[0].start, parts[i][0] * SECOND);
		assert_int_equal(window.gaps.items[0].end, parts[i][1] * SECOND);
		vec_free(&window.gaps);
	}
	assert_int_equal(windows.open.gaps.count, 0);
	for (int64_t i = 0; i < 2 * WINDOWS_MAX_GAPS; i++)
		windows_add_gap(&windows, 2 * i, 2 * i + 1, "why");
	require(windows.open.gaps.count == WINDOWS_MAX_GAPS);
	assert_int_equal(windows.open.gaps.items[WINDOWS_MAX_GAPS - 1].end,
			 4 * WINDOWS_MAX_GAPS - 1);
	windows_deinit(&windows);
}

TEST(the_governor_acts_only_on_lasting_cost)
{
	// Each letter is a span: far Over the ceiling by its samples, over it by a Fixed cost, Near
	// it, far Under it, further Behind, or behind but Catching up.
	static const struct {
		const char *name, *spans;
		int64_t slowing;
	} cases[] = {
		{ "start-up is free", "OOOON", 1 },
		{ "three spans over", "NNOOO", 2 },
		{ "a warm-up may cost more", "NNFFF", 1 },
		{ "a halving that saves nothing is the last", "NNNFFFFFFFFFFFF", 2 },
		{ "until the cost grows", "NNNFFFFFFOOO", 4 },
		{ "spikes", "NNOONOONOON", 1 },
		{ "each halving waits", "NNOOOOO", 2 },
		{ "the floor", "NNOOOOOOOOOOOOOOOOOOOOO", GOVERNOR_MAX_SLOWING },
		{ "near the ceiling it stays low", "NNOOONNNNNN", 2 },
		{ "it comes back", "NNOOOOOOUUUUUU", 1 },
		{ "never above the base", "UUUUUUUUU", 1 },
		{ "a backlog acts at once", "NB", 2 },
		{ "and is recovered from", "NBBUUU", 2 },
		{ "one that shrinks costs no more", "NBCCC", 2 },
		{ "until it grows again", "NBCCB", 4 },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct governor governor = governor_start(PERIOD);
		struct governor_reading reading = { .allowed = 0.02 };
		for (const char *span = cases[i].spans; *span; span++) {
			reading.time += 10 * SECOND;
			int64_t sampling = 9000 * PERIOD / governor.period;
			reading.cpu += (*span == 'O'   ? sampling
					: *span == 'F' ? 300
					: *span == 'N' ? 150
						       : 50) *
				       MILLISECOND;
			reading.behind = *span == 'B'	? reading.behind + 10
					 : *span == 'C' ? reading.behind - 1
							: 0;
			assert_true(governor_is_due(&governor, reading.time));
			int64_t before = governor.period;
			bool changed = governor_update(&governor, reading);
			assert_int_equal(changed, governor.period != before);
			assert_false(governor_is_due(&governor, reading.time + SECOND));
		}
		if (governor.period != cases[i].slowing * PERIOD ||
		    !governor.reason != (cases[i].slowing == 1))
			fail_msg("%s", cases[i].name);
	}
	struct governor slowest = governor_start(SECOND);
	assert_false(governor_update(&slowest, (struct governor_reading){ .behind = 1 }));
}

TEST(a_burst_slows_while_the_backlog_grows_and_recovers_once_it_is_gone)
{
	// One file a second: the budgets that wait before it, and the period in ms afterwards.
	static const int64_t steps[][2] = { { 2, 0 },  { 3, 2 },  { 4, 4 },  { 4, 4 },	{ 3, 4 },
					    { 5, 8 },  { 6, 16 }, { 7, 20 }, { 8, 20 }, { 1, 20 },
					    { 0, 10 }, { 0, 5 },  { 0, 2 },  { 0, 1 },	{ 0, 0 } };
	struct pace pace = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		pace_update(&pace, (int64_t)(i + 1) * SECOND, 10 * steps[i][0], 10, MILLISECOND,
			    PERIOD);
		if (pace.period / MILLISECOND != steps[i][1])
			fail_msg("step %zu", i);
	}
}

TEST(sizes_suit_the_rate_and_the_room)
{
	struct sizes usual = sizes_choose(SECOND / 49, 0, 16 * KIB, 2, 0, GIB);
	assert_int_equal(usual.ring, 512 * KIB);
	assert_int_equal(usual.budget, 4 * MIB);
	assert_int_equal(usual.limit, 32 * MIB);
	assert_int_equal(sizes_choose(SECOND / 499, 0, 16 * KIB, 2, 0, GIB).ring, 8 * MIB);
	assert_int_equal(sizes_choose(SECOND / 999, 0, 0, 2, 0, GIB).ring, 512 * KIB);
	assert_int_equal(sizes_choose(SECOND / 49, 0, 16 * KIB, 2, 0, 20 * MIB).budget, MIB);
	struct sizes huge = sizes_choose(SECOND / 10000, 0, 63 * KIB, CPUS_MAX, 0, INT64_MAX);
	assert_int_equal(huge.ring, 16 * MIB);
	assert_int_equal(huge.budget, 256 * MIB);
	assert_true(huge.limit > huge.budget + huge.ring * CPUS_MAX);
}

TEST(rings_are_sized_for_bursts_within_a_total)
{
	int64_t period = SECOND / 49, burst = SECOND / 999;
	struct sizes small = sizes_choose(period, burst, 16 * KIB, 2, 0, GIB);
	assert_int_equal(small.ring, 8 * MIB);
	assert_int_equal(small.usual_ring, 512 * KIB);
	assert_int_equal(small.budget, 8 * MIB);
	assert_true(sizes_shortest_period(small.ring, 16 * KIB) <= burst);
	struct sizes large = sizes_choose(period, burst, 16 * KIB, 128, 0, 64 * GIB);
	assert_int_equal(large.ring, 2 * MIB);
	assert_int_equal(SECOND / sizes_shortest_period(large.ring, 16 * KIB), 310);
	assert_int_equal(sizes_choose(period, burst, 16 * KIB, 2, 0, 8 * MIB).ring, MIB);
	assert_int_equal(sizes_choose(period, burst, 16 * KIB, 2, MIB, GIB).ring, MIB);
	assert_int_equal(sizes_choose(period, burst, 0, 128, 0, GIB).ring, 512 * KIB);
}

TEST(lists_of_cpus_may_have_gaps)
{
	static const struct {
		const char *text;
		int count; // -1: refused.
		bool gained; // Since "0-1,4".
	} cases[] = {
		{ "0-1,4\n", 3 },  { "4", 1 },	  { "0-2,4", 4, true },
		{ "5", 1, true },  { "", -1 },	  { "0,", -1 },
		{ "2-1", -1 },	   { "1,1", -1 }, { "0-", -1 },
		{ "0-16384", -1 }, { "0 1", -1 }, { "0-16383", 16384, true },
	};
	cpu_list before = { 0 }, now = { 0 };
	require(cpus_parse("0-1,4", &before));
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		int count = cpus_parse(cases[i].text, &now) ? (int)now.count : -1;
		if (count != cases[i].count ||
		    (count > 0 && cpus_gained(&before, &now) != cases[i].gained))
			fail_msg("\"%s\"", cases[i].text);
	}
	vec_free(&before);
	vec_free(&now);
}

// Three processes, whose samples count 1, 2 and 4. The last one's cgroup is not known.
static struct profile *three_processes(void)
{
	static const char *const rows[][2] = { { "web", "/a" }, { "db", "/b" }, { "web", "" } };
	struct profile *p = profile_create();
	p->start = SECOND;
	p->end = 2 * SECOND;
	p->labels = profile_label_with(p, 0, "host", "h");
	profile_event(p, "cpu-clock", "nanoseconds", PERIOD);
	for (int i = 0; i < 3; i++) {
		uint32_t name = profile_string(p, rows[i][0]);
		struct profile_process process = { i + 1, 0, name,
						   profile_label_with(p, 0, "cgroup", rows[i][1]) };
		struct profile_thread thread = { profile_process(p, process), i + 1, name };
		vec_push(&p->samples, (struct profile_sample){ SECOND, PERIOD, 1U << i, 0,
							       profile_thread(p, thread) });
	}
	uint32_t of_db =
		profile_label_with(p, profile_label_with(p, 0, "pid", "2"), "process", "db");
	struct profile_series *series = profile_series(p, "device", "count", 0, false);
	vec_push(&series->points, (struct profile_point){ SECOND });
	series = profile_series(p, "share", "count", of_db, false);
	vec_push(&series->points, (struct profile_point){ SECOND });
	return p;
}

TEST(the_filter_keeps_only_what_it_is_sure_of)
{
	static const struct {
		const char *include, *exclude;
		uint64_t kept, unlabelled;
		size_t series;
	} cases[] = {
		{ NULL, NULL, 7, 0, 2 },
		{ "process=\"web\"", NULL, 5, 0, 1 },
		{ NULL, "pid=\"2\"", 5, 0, 1 },
		{ "process=\"web\"", "pid=\"1\"", 4, 0, 1 },
		{ "host=\"h\"", "host=\"other\"", 7, 0, 2 },
		{ "process=\"none\"", NULL, 0, 0, 1 },
		{ "cgroup=\"/a\"", NULL, 1, 4, 1 },
		{ "cgroup!=\"/b\"", NULL, 1, 4, 1 },
		{ NULL, "cgroup=\"/b\"", 1, 4, 1 },
		{ NULL, "cgroup=\"/b\",process=\"db\"", 5, 0, 1 },
		{ "cgroup=\"/a\"", "pid=\"3\"", 1, 0, 1 },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const char *texts[] = { cases[i].include, cases[i].exclude };
		text_list include = { texts, texts[0] != NULL };
		text_list exclude = { texts + 1, texts[1] != NULL };
		struct filter *filter = filter_create(&include, &exclude, &(text_list){ 0 }, NULL,
						      &(struct error){ 0 });
		require(filter);
		struct profile *p = filter_apply(filter, three_processes(), NULL);
		uint64_t kept = 0, unlabelled = p->losses.count ? p->losses.items[0].count : 0;
		vec_each(sample, &p->samples)
			kept += sample->count;
		if (kept != cases[i].kept || unlabelled != cases[i].unlabelled ||
		    p->series.count != cases[i].series)
			fail_msg("case %zu", i);
		assert_int_equal(strtab_find(&p->strings, "db", 2, &(uint32_t){ 0 }), !!(kept & 2));
		assert_int_equal(p->kind, PROFILE_REGULAR);
		assert_int_equal(p->end - p->start, SECOND);
		assert_int_equal(p->events.items[0].period, PERIOD);
		assert_string_equal(profile_label_value(p, p->labels, "host"), "h");
		profile_destroy(p);
		filter_destroy(filter);
	}
}

TEST(dropped_samples_leave_the_losses_of_stacks)
{
	const char *rule = "process=\"db\"";
	const text_list none = { 0 }, exclude = { &rule, 1 };
	struct filter *filter = filter_create(&none, &exclude, &none, NULL, &(struct error){ 0 });
	require(filter);
	struct profile *p = three_processes();
	uint32_t cut = profile_stack(p, 0, profile_named_frame(p, "[truncated]", FRAME_MARKER));
	uint32_t unnamed = profile_frame(p, (struct profile_frame){ .address = 1 });
	p->samples.items[0].stack = sketch_stack(p, "main;+work");
	p->samples.items[1].stack = profile_stack(p, cut, unnamed);
	p->samples.items[2].stack = profile_stack(p, profile_stack(p, 0, unnamed), unnamed);
	profile_add_loss(p, "truncated_stacks", 2);
	profile_add_loss(p, "lost_records", 3);
	profile_add_loss(p, "unnamed_frames", 10);
	p = filter_apply(filter, p, NULL);
	require(p->losses.count == 2);
	assert_string_equal(profile_text(p, p->losses.items[0].name), "lost_records");
	assert_int_equal(p->losses.items[0].count, 3);
	assert_string_equal(profile_text(p, p->losses.items[1].name), "unnamed_frames");
	assert_int_equal(p->losses.items[1].count, 8);
	profile_destroy(p);
	filter_destroy(filter);
}

TEST(a_rule_about_names_drops_a_task_with_no_name)
{
	const char *rule = "process=\"db\"";
	const text_list none = { 0 }, exclude = { &rule, 1 };
	struct filter *filter = filter_create(&none, &exclude, &none, NULL, &(struct error){ 0 });
	require(filter);
	struct profile *p = three_processes();
	p->processes.items[1].name = profile_string(p, "[unknown]");
	p = filter_apply(filter, p, NULL);
	require(p->samples.count == 1 && p->losses.count == 1);
	assert_int_equal(p->samples.items[0].count, 4);
	assert_string_equal(profile_text(p, p->losses.items[0].name), "unlabelled_samples");
	profile_destroy(p);
	filter_destroy(filter);
}

TEST(a_rule_allows_for_the_kernels_cut_of_a_name)
{
	static const struct {
		const char *rule, *name;
		bool kept;
	} cases[] = {
		{ "process=\"payments-service-eu\"", "payments-servic", false },
		{ "process=\"payments-service-eu\"", "payments-server", true },
		{ "process=~\"sshd|payments-service.*\"", "payments-servic", false },
		{ "process=~\"pay|payments-service\"", "payments-servic", false },
		{ "process=~\"pay|payments-service\"", "payments-server", true },
		{ "process=~\".*vault\"", "containerd-shim", false },
		{ "process=~\".*vault\"", "containerd", true },
		{ "process=\"ééééééééé\"", "ééééééé", false },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		text_list none = { 0 }, exclude = { (const char *[]){ cases[i].rule }, 1 };
		struct filter *filter =
			filter_create(&none, &exclude, &none, NULL, &(struct error){ 0 });
		require(filter);
		struct profile *p = profile_create();
		struct profile_process process = { 7, .name = profile_string(p, cases[i].name) };
		struct profile_thread thread = { profile_process(p, process), 7, process.name };
		vec_push(&p->samples,
			 (struct profile_sample){ .count = 1,
						  .event = profile_event(p, "e", "count", 0),
						  .thread = profile_thread(p, thread) });
		p = filter_apply(filter, p, NULL);
		if (p->samples.count != cases[i].kept)
			fail_msg("%s on %s", cases[i].rule, cases[i].name);
		profile_destroy(p);
		filter_destroy(filter);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(windows_end_on_the_wall_clocks_multiples),
		cmocka_unit_test(windows_that_have_all_passed_become_one),
		cmocka_unit_test(windows_follow_a_step_of_the_clock_but_not_its_jitter),
		cmocka_unit_test(a_gap_is_shared_among_the_windows_that_it_crosses),
		cmocka_unit_test(the_governor_acts_only_on_lasting_cost),
		cmocka_unit_test(
			a_burst_slows_while_the_backlog_grows_and_recovers_once_it_is_gone),
		cmocka_unit_test(sizes_suit_the_rate_and_the_room),
		cmocka_unit_test(rings_are_sized_for_bursts_within_a_total),
		cmocka_unit_test(a_rule_allows_for_the_kernels_cut_of_a_name),
		cmocka_unit_test(lists_of_cpus_may_have_gaps),
		cmocka_unit_test(the_filter_keeps_only_what_it_is_sure_of),
		cmocka_unit_test(dropped_samples_leave_the_losses_of_stacks),
		cmocka_unit_test(a_rule_about_names_drops_a_task_with_no_name),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
