// Views, and the flags that shape an output: --event, --value, --group-by and --no-inline.
#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "profile/view.h"
#include "profile/waiting.h"
#include "sketch.h"
#include "unit.h"

#define AT(seconds) (SKETCH_START + (seconds)*SECOND)

enum { CYCLES, CPU, OFF_CPU };

// Ten seconds of one host. Its first event has no samples.
static struct profile *example(const char *labels, int from)
{
	static const struct {
		int second, event, tid;
		const char *process, *pod, *stack;
		int64_t weight;
	} rows[] = {
		{ 0, CPU, 10, "web", "pod=a", "main;+parse;scan", SKETCH_PERIOD },
		{ 2, CPU, 11, "web", "pod=a", "main;!sys_read", SKETCH_PERIOD },
		{ 4, CPU, 20, "db", NULL, "", SKETCH_PERIOD },
		{ 6, CPU, 20, "db", NULL, "sort", SKETCH_PERIOD / 2 }, // A burst at twice the rate.
		{ 6, CPU, 20, "db", NULL, "sort", SKETCH_PERIOD / 2 },
		{ 8, OFF_CPU, 20, "db", NULL, "wait", 5000 },
	};
	struct profile *p = profile_create();
	p->start = AT(from);
	p->end = AT(from + 10);
	p->labels = sketch_labels(p, labels);
	profile_event(p, "cycles", "count", 0);
	profile_event(p, "cpu-clock:u", "nanoseconds", SKETCH_PERIOD);
	profile_event(p, "off_cpu", "nanoseconds", 0);
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		struct profile_process process = { rows[i].tid / 10 * 10, 1,
						   profile_string(p, rows[i].process),
						   sketch_labels(p, rows[i].pod) };
		struct profile_thread thread = { profile_process(p, process), rows[i].tid };
		vec_push(&p->samples,
			 (struct profile_sample){ AT(from + rows[i].second), rows[i].weight, 1,
						  rows[i].event, profile_thread(p, thread),
						  sketch_stack(p, rows[i].stack) });
	}
	struct profile_series *series =
		profile_series(p, "gpu_power", "watts", sketch_labels(p, "gpu=0"), false);
	for (int second = 0; second < 10; second += 3)
		vec_push(&series->points, (struct profile_point){ AT(from + second), second });
	vec_push(&p->gaps, (struct profile_span){ profile_string(p, "restart"), 0, AT(from + 1),
						  AT(from + 5) });
	profile_add_loss(p, "lost_records", 3);
	profile_add_notice(p, "the rate was lowered");
	return p;
}

static struct profile *through(struct view view, const char *select, struct profile *const *inputs,
			       size_t count)
{
	struct error err;
	SCOPED(selector_release)
	struct selector *selector = select ? selector_create(select, &err) : NULL;
	view.selector = selector;
	struct merge *merge = merge_create(&view);
	for (size_t i = 0; i < count; i++)
		require(merge_add(merge, inputs[i], &err));
	return merge_finish(merge);
}

#define WEB "web;main;parse;scan 1\nweb;main;sys_read_[k] 1\n"
#define DB "db;[unknown] 1\ndb;sort 1\n"

TEST(what_each_flag_shows)
{
	static const struct {
		const char *name, *folded, *select;
		struct view view;
		struct output_options output;
	} cases[] = {
		{ "the first event with samples, a burst scaled", DB WEB },
		{ "since takes its own moment", DB, .view.since = AT(4) },
		{ "until does not", WEB, .view.until = AT(4) },
		{ "just after", "db;sort 1\n", .view.since = AT(4) + 1 },
		{ "a range that misses", "", .view.since = AT(10) },
		{ "by process", WEB, "{process=\"web\"}" },
		{ "by a label's absence", DB, "{pod=\"\"}" },
		{ "by the host's label", DB WEB, "{host=\"h1\"}" },
		{ "by thread", "web;main;sys_read_[k] 1\n", "{tid=\"11\"}" },
		{ "a selector that misses", "", "{host=\"h2\"}" },
		{ "raw samples", "db;[unknown] 1\ndb;sort 2\n", "process=db",
		  .output.value = "samples" },
		{ "periods", "db;[unknown] 10000000\ndb;sort 10000000\n", "process=db",
		  .output.value = "period" },
		{ "another event", "db;wait 1\n", .output.event = "off_cpu" },
		{ "an event as a type", "db;wait 5000\n", .output.value = "off_cpu" },
		{ "an event without its modifier", DB WEB, .output.event = "cpu-clock" },
		{ "an event without samples", "", .output.event = "cycles" },
		{ "the view's event", "db;wait 1\n", .view.event = "off_cpu" },
		{ "all events", DB "db;wait 1\n" WEB, .output.event = "all" },
		{ "grouped by event", "event=cpu-clock:u;db;sort 1\nevent=off_cpu;db;wait 1\n",
		  .view.since = AT(5), .output = { "all", .group_by = "event" } },
		{ "grouped by labels",
		  "host=h1;pod=[none];db;[unknown] 1\nhost=h1;pod=a;web;main;sys_read_[k] 1\n",
		  .view = { AT(2), AT(5) }, .output.group_by = "host, pod" },
		{ "the process placed among the groups", "web;tid=10;main;parse;scan 1\n", "tid=10",
		  .output.group_by = "process,tid" },
		{ "the output without inlined frames", "web;main;scan 1\n", "tid=10",
		  .output.no_inline = true },
		{ "the view without them", "web;main;scan 1\n", "tid=10", .view.no_inline = true },
		{ "an unknown event",
		  "error: there is no event \"cpu-c\"; choose from all, cpu-clock:u, off_cpu",
		  .output.event = "cpu-c" },
		{ "an unknown value",
		  "error: there is no value \"bytes\"; choose from samples, period, cpu-clock:u, "
		  "off_cpu",
		  .output.value = "bytes" },
		{ "a value of another event", "error: the event \"off_cpu\" has no value \"cpu\"",
		  .output = { "off_cpu", "cpu" } },
	};
	SCOPED(profile_release) struct profile *input = example("host=h1", 0);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		SCOPED(profile_release)
		struct profile *seen = through(cases[i].view, cases[i].select, &input, 1);
		sketch_expect(cases[i].name, sketch_write(seen, "folded", cases[i].output),
			      cases[i].folded);
	}
}

TEST(a_merge_keeps_hosts_apart_and_cuts_series_and_gaps)
{
	SCOPED(profile_release) struct profile *later = example("host=h2,zone=z", 10);
	SCOPED(profile_release) struct profile *earlier = example("host=h1,zone=z", 0);
	SCOPED(profile_release)
	struct profile *seen = through((struct view){ AT(3), AT(15) }, "process=db",
				       (struct profile *[]){ later, earlier }, 2);
	sketch_expect("by host",
		      sketch_write(seen, "folded", (struct output_options){ .group_by = "host" }),
		      "host=h1;db;[unknown] 1\nhost=h1;db;sort 1\nhost=h2;db;[unknown] 1\n");
	SCOPED(mem_release) char *dump = sketch_dump(seen);
	assert_contains(dump,
			"kind 2 from 1767323043000000000 to 1767323055000000000 '' '' {zone=z}");
	assert_contains(dump, "{gpu=0,host=h1,zone=z} +0:3 +3000000000:6 +6000000000:9\n");
	assert_contains(dump, "{gpu=0,host=h2,zone=z} +7000000000:0 +10000000000:3\n");
	assert_contains(dump, "gap 'restart' +0 +2000000000 {host=h1,zone=z}\n");
	assert_contains(dump, "loss lost_records 6\nnotice the rate was lowered\n");
	assert_false(strtab_find(&seen->strings, "parse", 5, &(uint32_t){ 0 }));
}

TEST(a_host_that_is_not_selected_gives_nothing)
{
	SCOPED(profile_release) struct profile *input = example("host=h1", 0);
	SCOPED(profile_release)
	struct profile *seen = through((struct view){ 0 }, "host=h2", &input, 1);
	assert_int_equal(seen->series.count + seen->gaps.count + seen->losses.count +
				 seen->notices.count,
			 0);
	assert_int_equal(seen->end, 0);
}

TEST(hosts_at_different_rates_add_up_as_time)
{
	SCOPED(profile_release) struct profile *slow = example("host=slow", 0);
	SCOPED(profile_release) struct profile *fast = example("host=fast", 0);
	fast->events.items[CPU].period /= 4;
	vec_each(sample, &fast->samples)
		sample->weight /= 4;
	SCOPED(profile_release)
	struct profile *seen =
		through((struct view){ 0 }, "tid=11", (struct profile *[]){ slow, fast }, 2);
	sketch_expect("scaled",
		      sketch_write(seen, "folded", (struct output_options){ .group_by = "host" }),
		      "host=fast;web;main;sys_read_[k] 1\nhost=slow;web;main;sys_read_[k] 4\n");
}

TEST(a_selector_that_takes_too_long_fails_the_merge)
{
	struct error err;
	SCOPED(profile_release)
	struct profile *input = example("host=aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!", 0);
	SCOPED(selector_release)
	struct selector *selector = selector_create("host=~'(a|aa)+'", &err);
	struct merge *merge = merge_create(&(struct view){ .selector = selector });
	assert_false(merge_add(merge, input, &err));
	assert_contains(err.text, "simplify it");
	merge_destroy(merge);
}

TEST(the_top_table_counts_recursion_once)
{
	SCOPED(profile_release) struct profile *p = example("host=h1", 0);
	p->samples.items[1].stack = sketch_stack(p, "main;scan;scan;main");
	sketch_expect("top", sketch_write(p, "top", (struct output_options){ .rows = 3 }),
		      "cpu-clock:u on h1, 2026-01-02T03:04:00.000Z for 10s: 4 samples\n\n"
		      "         TOTAL  PROCESS\n"
		      "  50.0%      2  db\n"
		      "  50.0%      2  web\n\n"
		      "          SELF           TOTAL  FUNCTION\n"
		      "  25.0%      1    50.0%      2  main\n"
		      "  25.0%      1    50.0%      2  scan\n"
		      "  25.0%      1    25.0%      1  [unknown]\n"
		      "                                and 2 more\n");
}

// What a view should keep, worked out sample by sample.
struct reckoning {
	int64_t weight, count;
};

static void reckon(const struct profile *p, const struct view *view, const char *pod,
		   uint32_t event, struct reckoning *sum)
{
	vec_each(sample, &p->samples) {
		const struct profile_process *process =
			&p->processes.items[p->threads.items[sample->thread].process];
		const uint32_t sets[] = { sample->labels, process->labels, p->labels };
		const char *own = NULL;
		for (size_t i = 0; i < ARRAY_SIZE(sets) && !own; i++)
			own = profile_label_value(p, sets[i], "pod");
		int64_t length = event == wait_event(p)
					 ? MAX(sample->weight / (int64_t)sample->count, 1)
					 : 1;
		int64_t from = MAX(view->since - sample->time, 0);
		int64_t to = view->until ? MIN(view->until - sample->time, length) : length;
		if (sample->event != event || from >= to ||
		    (pod && strcmp(own ? own : "", pod) != 0))
			continue;
		sum->weight += sample->weight * to / length - sample->weight * from / length;
		sum->count += (sample->weight < 0 ? -1 : 1) * (int64_t)sample->count;
	}
}

static int64_t folded_total(const struct profile *p, struct output_options options,
			    const char *value)
{
	options.value = value;
	SCOPED(mem_release) char *text = sketch_write(p, "folded", options);
	int64_t total = 0;
	for (char *rest = text, *line; (line = strsep(&rest, "\n")) && *line;)
		total += strtoll(strrchr(line, ' '), NULL, 10);
	return total;
}

TEST(totals_hold_under_every_view)
{
	static const char *const pods[] = { NULL, "", "a", "c" };
	static const char *const groups[] = { NULL, "pid", "thread,pod", "event,process,host,tid" };
	for (uint64_t seed = 0; seed < 400; seed++) {
		struct dice dice = { seed };
		struct profile *inputs[3];
		for (size_t i = 0; i < ARRAY_SIZE(inputs); i++)
			inputs[i] = sketch_random(&dice);
		uint32_t bits = dice_roll(&dice, 64), event = dice_roll(&dice, 3);
		struct view view = { bits & 1 ? AT(dice_roll(&dice, 15)) : 0,
				     .drop_times = bits & 2, .no_inline = bits & 4 };
		view.until = bits & 8 ? AT(15 + dice_roll(&dice, 15)) : 0;
		struct profile_event kind = inputs[0]->events.items[event];
		struct output_options options = { profile_text(inputs[0], kind.name),
						  .group_by = dice_pick(&dice, groups),
						  .no_inline = bits & 16 };
		view.event = bits & 32 ? options.event : NULL;
		const char *pod = dice_pick(&dice, pods);
		SCOPED(mem_release) char *select = pod ? mem_printf("{pod=\"%s\"}", pod) : NULL;

		// The result of a merge is an input like any other.
		SCOPED(profile_release)
		struct profile *two = through((struct view){ 0 }, NULL, inputs, 2);
		SCOPED(profile_release)
		struct profile *seen =
			through(view, select, (struct profile *[]){ two, inputs[2] }, 2);
		struct reckoning sum = { 0 };
		for (size_t i = 0; i < ARRAY_SIZE(inputs); i++)
			reckon(inputs[i], &view, pod, event, &sum);
		double scaled =
			kind.period ? (double)sum.weight / (double)kind.period : (double)sum.count;
		// A wait counts in each span that it crosses.
		bool countable = event != wait_event(inputs[0]) ||
				 two->spans.count + inputs[2]->spans.count == 0;
		if (folded_total(seen, options, "period") != sum.weight ||
		    (countable &&
		     (folded_total(seen, options, "samples") != sum.count ||
		      fabs((double)folded_total(seen, options, NULL) - scaled) > 0.500001)))
			fail_msg("seed %" PRIu64, seed);
		for (size_t i = 0; i < ARRAY_SIZE(inputs); i++)
			profile_destroy(inputs[i]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_each_flag_shows),
		cmocka_unit_test(a_merge_keeps_hosts_apart_and_cuts_series_and_gaps),
		cmocka_unit_test(a_host_that_is_not_selected_gives_nothing),
		cmocka_unit_test(hosts_at_different_rates_add_up_as_time),
		cmocka_unit_test(a_selector_that_takes_too_long_fails_the_merge),
		cmocka_unit_test(the_top_table_counts_recursion_once),
		cmocka_unit_test(totals_hold_under_every_view),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
