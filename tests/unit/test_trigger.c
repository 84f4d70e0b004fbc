// The parts of snapshots on demand that need no perf: rules, bursts, spans and the history.
#include "tests/unit/unit.h"

#include <errno.h>
#include <math.h>

#include "agent/pipeline/windows.h"
#include "agent/trigger/burst.h"
#include "agent/trigger/extract.h"
#include "agent/trigger/milliseconds.h"
#include "agent/trigger/rule.h"
#include "agent/trigger/spans.h"
#include "profile/snapshot.h"
#include "profile/view.h"
#include "profile/waiting.h"
#include "tests/unit/sketch.h"
#include "tests/unit/temp_folder.h"

#define PIECE (10 * SECOND)

TEST(rules_are_read_as_people_write_them)
{
	static const struct {
		const char *text, *complaint;
		struct rule rule;
	} cases[] = {
		{ "cpu > 90% for 30s", NULL, { GAUGE_CPU, true, 90, 30 * SECOND } },
		{ " gpu<2.5 % for  1m ", NULL, { GAUGE_GPU, false, 2.5, MINUTE } },
		{ "io_pressure>0 for 1h", NULL, { GAUGE_IO_PRESSURE, true, 0, HOUR } },
		{ "cpu > 90%", "not a rule" },
		{ "disk > 1 for 1s", "\"disk\" is not cpu" },
		{ "cpu > 100% for 1s", "none is above 100%" },
		{ "cpu < 0% for 1s", "none is below 0%" },
		{ "cpu > 1% for 2h", "from 100ms to 1h" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct rule rule, wanted = cases[i].rule;
		struct error err = { 0 };
		bool parsed = rule_parse(cases[i].text, &rule, &err);
		if (cases[i].complaint)
			assert_contains(err.text, cases[i].complaint);
		else if (!parsed || rule.gauge != wanted.gauge || rule.above != wanted.above ||
			 rule.percent != wanted.percent || rule.length != wanted.length)
			fail_msg("%s", cases[i].text);
	}
}

TEST(a_rule_needs_an_unbroken_spell_and_then_cools_down)
{
	// One reading a second: high, low or unknown.
	static const char readings[] = "HHlHH?HHHHHHHHHlHHH", expected[] = "........!....!....!";
	struct rule rule = { GAUGE_CPU, true, 50, 3 * SECOND };
	char fired[sizeof(readings)] = "";
	for (int64_t i = 0; readings[i]; i++) {
		double value = readings[i] == '?' ? NAN : 50 + (readings[i] == 'H');
		bool due =
			rule_update(&rule, value, (i + 1) * SECOND, (i + 2) * SECOND, 5 * SECOND);
		fired[i] = due ? '!' : '.';
	}
	assert_string_equal(fired, expected);
}

TEST(bursts_are_capped_in_rate_length_and_share_of_the_time)
{
	struct burst_limits limits = { 49, 999, MINUTE, .ring_hertz = 310 };
	SCOPED(buf_deinit) struct buf notice = { 0 };
	struct burst burst = burst_grant(&limits, 5000, HOUR, DAY, &notice);
	assert_int_equal(burst.period, SECOND / 310);
	assert_int_equal(burst.end, DAY + MINUTE);
	assert_string_equal(
		buf_text(&notice),
		"the rate was capped at 310 Hz by the size of perf's rings, and the rate "
		"was raised for only the first 1m, which is --max-burst");
	for (int i = 0; i < 100; i++) // Bursts that overlap are paid for once.
		assert_int_equal(burst_grant(&limits, 99, MINUTE, DAY, &notice).end, DAY + MINUTE);
	assert_int_equal(burst_grant(&limits, 10, MINUTE, DAY, &notice).period, 0);
	burst_release(&limits, DAY);

	int64_t raised = 0;
	for (int64_t now = DAY; now < 2 * DAY; now += MINUTE)
		raised += burst_grant(&limits, 99, MINUTE, now, &notice).end - now;
	assert_in_range(raised, DAY / BURST_SHARE, DAY / BURST_SHARE + BURST_RESERVE * MINUTE);
	assert_contains(buf_text(&notice), "too much of late");
}

TEST(open_spans_are_limited_until_they_expire)
{
	struct spans *spans = spans_create(HOUR);
	struct error err;
	for (int i = 0; i <= SPANS_MAX_OPEN; i++) {
		SCOPED(mem_release) char *key = mem_printf("%d", i);
		assert_int_equal(spans_start(spans, "a", key, SECOND, &err), i < SPANS_MAX_OPEN);
	}
	assert_int_equal(err.code, EBUSY);
	assert_true(spans_start(spans, "again", "0", HOUR, &err));
	assert_true(spans_start(spans, "b", "b", HOUR + MINUTE, &err));
	struct spans_stats stats = spans_stats(spans);
	assert_int_equal(stats.open, 2);
	assert_int_equal(stats.expired, SPANS_MAX_OPEN - 1);
	assert_int_equal(stats.earliest, HOUR);
	spans_destroy(spans);
}

static void store_piece(struct history *history, struct profile *p, bool closed)
{
	struct buf bytes = { 0 };
	require(snapshot_encode(p, &bytes, &(struct error){ 0 }));
	history_add(history, (struct history_piece){ p->start, p->end }, closed, bytes);
}

// Its samples are 10 ms apart, and each is at an address of its own in one function.
static void add_piece(struct history *history, int64_t start, int64_t length, bool closed)
{
	SCOPED(profile_release) struct profile *p = profile_create();
	p->start = start;
	p->end = start + length;
	profile_event(p, "cpu-clock", "nanoseconds", SKETCH_PERIOD);
	struct profile_frame frame = p->frames.items[profile_named_frame(p, "work", FRAME_NATIVE)];
	for (int64_t time = start; time < p->end; time += SKETCH_PERIOD) {
		frame.address = (uint64_t)time;
		vec_push(&p->samples,
			 (struct profile_sample){
				 time, SKETCH_PERIOD, 1,
				 .stack = profile_stack(p, 0, profile_frame(p, frame)) });
	}
	store_piece(history, p, closed);
}

static struct profile *extract(struct history *history, int64_t since, int64_t until, size_t memory)
{
	struct profile *p = extract_window(history, (struct history_cursor){ since, until }, NULL,
					   memory, &(struct error){ 0 });
	require(p);
	return p;
}

static int64_t weight_of(const struct profile *p)
{
	int64_t weight = 0;
	vec_each(sample, &p->samples)
		weight += sample->weight;
	return weight;
}

static int64_t weigh(struct history *history, int64_t since, int64_t until)
{
	SCOPED(profile_release) struct profile *p = extract(history, since, until, GIB);
	return weight_of(p);
}

TEST(the_open_window_is_replaced_and_never_counted_twice)
{
	struct history *history = history_create(&(struct history_config){ ".", HOUR, GIB, GIB });
	int64_t start = millisecond_floor(clock_wall()) - MINUTE;
	add_piece(history, start, SECOND, false);
	add_piece(history, start, 2 * SECOND, false);
	assert_int_equal(weigh(history, start, start + MINUTE), 2 * SECOND);
	add_piece(history, start, PIECE, true);
	add_piece(history, start + PIECE, SECOND, false);
	history_tidy(history, INT64_MAX);
	assert_int_equal(temp_folder_count("history/*"), 1);
	assert_int_equal(weigh(history, start + SECOND, start + MINUTE), PIECE);
	history_destroy(history);
}

TEST(old_pieces_go_unless_they_are_held)
{
	struct history_config config = { ".", 10 * MINUTE, GIB, GIB };
	struct history *history = history_create(&config);
	int64_t start = millisecond_floor(clock_wall()) - 25 * MINUTE;
	int64_t hold = start + 5 * MINUTE - windows_wall_offset();
	for (int i = 0; i < 3; i++) {
		add_piece(history, start + 10 * MINUTE * i, PIECE, true);
		history_tidy(history, hold);
	}
	assert_int_equal(temp_folder_count("history/*"), 1);
	assert_int_equal(temp_folder_count("held/*"), 1);
	assert_int_equal(weigh(history, start, start + HOUR), 2 * PIECE);
	history_tidy(history, INT64_MAX);
	assert_int_equal(temp_folder_count("held/*"), 0);
	history_destroy(history);

	config.age = 0;
	history_destroy(history_create(&config));
	assert_int_equal(temp_folder_count("history/*"), 0);
}

TEST(a_history_that_cannot_be_written_stays_in_memory)
{
	temp_folder_write("history", "in the way");
	struct history *history = history_create(&(struct history_config){ ".", HOUR, GIB, GIB });
	int64_t start = millisecond_floor(clock_wall()) - MINUTE;
	add_piece(history, start, PIECE, true);
	history_tidy(history, INT64_MAX);
	assert_int_equal(history_stats(history).failures, 1);
	require(unlink("history") == 0);
	add_piece(history, start + PIECE, PIECE, true);
	history_tidy(history, INT64_MAX);
	assert_int_equal(temp_folder_count("history/*"), 1);
	assert_int_equal(weigh(history, start, start + MINUTE), 2 * PIECE);
	history_destroy(history);
}

TEST(a_long_window_gives_up_detail_but_no_weight)
{
	struct history *history = history_create(&(struct history_config){ ".", DAY, GIB, GIB });
	int64_t length = 60 * PIECE, start = millisecond_floor(clock_wall()) - length;
	for (int64_t time = start; time < start + length; time += PIECE)
		add_piece(history, time, PIECE, true);
	SCOPED(profile_release) struct profile *p = extract(history, start, start + length, MIB);
	assert_int_equal(weight_of(p), length);
	assert_true(profile_bytes(p) < 2 * MIB);
	require(p->notices.count == 1);
	assert_contains(profile_text(p, p->notices.items[0]), "frames have no addresses");
	assert_int_equal(p->losses.count, 0);
	history_destroy(history);
}

// Thread 1 is in one wait from `began` to `ended`, which "waker" ends. Thread 2 waits for 1 ms in
// every 2.
static void add_waits(struct history *history, int64_t start, int64_t began, int64_t ended)
{
	SCOPED(profile_release) struct profile *p = profile_create();
	p->start = start;
	p->end = start + PIECE;
	profile_event(p, WAIT_EVENT, "nanoseconds", SKETCH_PERIOD);
	struct profile_sample wait = { MAX(start, began), .count = 1 };
	wait.weight = MIN(p->end, ended) - wait.time;
	wait.thread = profile_thread(p, (struct profile_thread){ .tid = 1 });
	wait.labels = wait_label_with_time(
		p, sketch_labels(p, ended > p->end ? WAIT_OPEN "=1" : WAIT_WAKER "=waker"),
		WAIT_BEGAN, began);
	if (wait.weight > 0)
		vec_push(&p->samples, wait);
	uint32_t thread = profile_thread(p, (struct profile_thread){ .tid = 2 });
	for (int64_t time = start; time < p->end; time += 2 * MILLISECOND)
		vec_push(&p->samples, (struct profile_sample){ time, MILLISECOND, 1, 0, thread });
	store_piece(history, p, true);
}

static int64_t weigh_waits(const struct profile *p, int64_t min_wait, const char *select)
{
	struct error err;
	SCOPED(selector_release) struct selector *selector = selector_create(select, &err);
	SCOPED(profile_release)
	struct profile *part =
		view_apply(&(struct view){ .selector = selector, .min_wait = min_wait }, p, &err);
	require(part);
	return weight_of(part);
}

TEST(a_window_clips_its_waits_and_knows_how_they_ended)
{
	struct history *history = history_create(&(struct history_config){ ".", HOUR, GIB, GIB });
	int64_t start = millisecond_floor(clock_wall()) - HOUR / 2, length = 3 * PIECE;
	for (int64_t time = start; time < start + 4 * PIECE; time += PIECE)
		add_waits(history, time, start + SECOND, start + SECOND + length);
	int64_t since = start + PIECE + SECOND;
	SCOPED(profile_release) struct profile *p = extract(history, since, since + SECOND, GIB);
	assert_int_equal(weight_of(p), SECOND + SECOND / 2);
	assert_int_equal(weigh_waits(p, length, "waker=waker"), SECOND);
	assert_int_equal(weigh_waits(p, length + 1, ""), 0);
	history_destroy(history);
}

TEST(coarsening_adds_up_short_waits_and_keeps_long_ones)
{
	struct history *history = history_create(&(struct history_config){ ".", HOUR, GIB, GIB });
	int64_t start = millisecond_floor(clock_wall()) - HOUR / 2, length = 12 * PIECE;
	for (int64_t time = start; time < start + length; time += PIECE)
		add_waits(history, time, start + SECOND, start + length - SECOND);
	SCOPED(profile_release) struct profile *p = extract(history, start, start + length, MIB);
	require(profile_label_value(p, p->attributes, PROFILE_TIME_STEP));
	assert_true(p->samples.count < 5000);
	assert_int_equal(weight_of(p), length / 2 + length - 2 * SECOND);
	assert_int_equal(weigh_waits(p, 2 * MILLISECOND, "waker=waker"), length - 2 * SECOND);
	assert_int_equal(weigh_waits(p, 2 * MILLISECOND, "tid=2"), 0);
	history_destroy(history);
}

TEST(spans_of_one_name_are_each_joined_across_pieces)
{
	struct history *history = history_create(&(struct history_config){ ".", HOUR, GIB, GIB });
	int64_t start = millisecond_floor(clock_wall()) - MINUTE, end = start + 3 * PIECE;
	for (int64_t time = start; time < end; time += PIECE) {
		SCOPED(profile_release) struct profile *piece = profile_create();
		piece->start = time;
		piece->end = time + PIECE;
		struct profile_span part = { profile_string(piece, "q"), 0, time, piece->end };
		for (int i = 0; i < 3; i++)
			vec_push(&piece->spans, part);
		store_piece(history, piece, true);
	}
	SCOPED(profile_release) struct profile *p = extract(history, start, end, GIB);
	assert_int_equal(p->spans.count, 3);
	vec_each(span, &p->spans)
		assert_true(span->start == start && span->end == end);
	history_destroy(history);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rules_are_read_as_people_write_them),
		cmocka_unit_test(a_rule_needs_an_unbroken_spell_and_then_cools_down),
		cmocka_unit_test(bursts_are_capped_in_rate_length_and_share_of_the_time),
		cmocka_unit_test(open_spans_are_limited_until_they_expire),
		cmocka_unit_test_setup_teardown(the_open_window_is_replaced_and_never_counted_twice,
						temp_folder_enter, temp_folder_leave),
		cmocka_unit_test_setup_teardown(old_pieces_go_unless_they_are_held,
						temp_folder_enter, temp_folder_leave),
		cmocka_unit_test_setup_teardown(a_history_that_cannot_be_written_stays_in_memory,
						temp_folder_enter, temp_folder_leave),
		cmocka_unit_test_setup_teardown(a_window_clips_its_waits_and_knows_how_they_ended,
						temp_folder_enter, temp_folder_leave),
		cmocka_unit_test_setup_teardown(coarsening_adds_up_short_waits_and_keeps_long_ones,
						temp_folder_enter, temp_folder_leave),
		cmocka_unit_test_setup_teardown(spans_of_one_name_are_each_joined_across_pieces,
						temp_folder_enter, temp_folder_leave),
		cmocka_unit_test_setup_teardown(a_long_window_gives_up_detail_but_no_weight,
						temp_folder_enter, temp_folder_leave),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
