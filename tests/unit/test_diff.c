// The diff, on simulated programs whose true changes are known.
#include <jansson.h>
#include <math.h>

#include "base/clock.h"
#include "profile/diff/names.h"
#include "profile/diff/noise.h"
#include "sketch.h"
#include "unit.h"

#define SLICES 12
#define TRIALS 20

// A stack, and how many samples it has in a run of each side.
struct part {
	const char *stack;
	double before, after;
	double wobble; // Its own deviation from run to run, as a fraction.
	double tilt; // It goes as a run's slowness to the power of 1 and this.
	bool burst; // All of it is in one slice.
};

struct trial {
	const struct part *parts;
	size_t runs;
	double machine; // The deviation of each run's speed.
	bool exact, phased; // No sampling noise; each part has a stretch of time to itself.
	struct diff_settings settings;
	const double *slowness; // Of each run, in turns from the before side on; or NULL.
};

static double normal(struct dice *dice)
{
	double sum = -6;
	for (int i = 0; i < 12; i++)
		sum += dice_roll(dice, 1 << 20) / (double)(1 << 20);
	return sum;
}

static void add_samples(struct profile *profile, uint32_t thread, const char *stack, double count,
			int64_t time)
{
	int64_t whole = llround(count);
	if (whole > 0)
		vec_push(&profile->samples,
			 (struct profile_sample){
				 time, whole * SKETCH_PERIOD, (uint64_t)whole,
				 profile_event(profile, "cpu-clock", "nanoseconds", SKETCH_PERIOD),
				 thread, sketch_stack(profile, stack) });
}

static uint32_t add_thread(struct profile *profile, const char *name, const char *labels)
{
	struct profile_process process = { 1, 0, profile_string(profile, name),
					   sketch_labels(profile, labels) };
	return profile_thread(profile,
			      (struct profile_thread){ profile_process(profile, process), 1 });
}

static struct profile *simulate(const struct trial *trial, size_t turn, struct dice *dice)
{
	enum diff_side side = turn % 2;
	struct profile *profile = profile_create();
	uint32_t thread = add_thread(profile, "app", NULL);
	double speed = exp(trial->machine * normal(dice)), elapsed = 0;
	speed *= trial->slowness ? trial->slowness[turn] : 1;
	for (const struct part *part = trial->parts; part->stack; part++) {
		int slices = part->burst ? 1 : SLICES;
		double count = (side ? part->after : part->before) * pow(speed, 1 + part->tilt) *
			       exp(part->wobble * normal(dice)) / slices;
		for (int slice = 0; slice < slices; slice++) {
			add_samples(profile, thread, part->stack,
				    count + (trial->exact ? 0 : sqrt(count) * normal(dice)),
				    SKETCH_START + (trial->phased ? (int64_t)elapsed * MILLISECOND
								  : slice * SECOND));
			elapsed += count;
		}
	}
	return profile;
}

static json_t *conclude(struct diff *diff)
{
	struct error err;
	SCOPED(buf_deinit) struct buf out = { 0 };
	diff_conclude(diff);
	require(diff_write(diff, diff_format_named("json", &err), GIB, &out, &err));
	json_t *result = json_loads(buf_text(&out), 0, NULL);
	require(result);
	return result;
}

static struct diff *create(const struct diff_settings *settings)
{
	struct error err;
	struct diff_options options = { 0 };
	require(diff_options_parse(&options, settings, true, &err));
	return diff_create(&options);
}

static json_t *compare(const struct trial *trial, uint64_t seed)
{
	struct dice dice = { seed };
	struct error err;
	SCOPED(diff_release) struct diff *diff = create(&trial->settings);
	for (size_t i = 0; i < 2 * trial->runs; i++) {
		SCOPED(profile_release) struct profile *run = simulate(trial, i, &dice);
		require(diff_add_run(diff, i % 2, run, trial->runs, &err));
	}
	return conclude(diff);
}

static const char *text_at(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));
	return text ? text : "";
}

// Such as "regressed: regressed f<main, moved g<main". Those that are the same or follow are left
// out.
static char *outline(json_t *result)
{
	struct buf out = { 0 };
	buf_printf(&out, "%s:", text_at(result, "verdict"));
	size_t i, listed = 0;
	json_t *row;
	json_array_foreach(json_object_get(result, "functions"), i, row) {
		const char *verdict = text_at(row, "verdict");
		if (strcmp(verdict, "same") != 0 && strcmp(verdict, "follows") != 0)
			buf_printf(&out, "%s %s %s<%s", listed++ ? "," : "", verdict,
				   text_at(row, "name"),
				   text_at(json_object_get(row, "caller"), "name"));
	}
	json_decref(result);
	return buf_text(&out);
}

#define BYSTANDERS(before, after)                                                              \
	{ "main;a", before, after }, { "main;b", before, after }, { "main;c", before, after }, \
		{ "main;c;d", before, after },                                                 \
	{                                                                                      \
		"main;e", before, after                                                        \
	}
#define PARTS(...) ((const struct part[]){ __VA_ARGS__, { NULL } })

TEST(names_lose_what_differs_between_builds)
{
	static const char *const cases[][2] = {
		{ "parse.isra.0", "parse" },
		{ "parse.constprop.3.isra.0.cold", "parse" },
		{ "parse.llvm.1234567890123", "parse" },
		{ "tcp_ack.part.0_[k]", "tcp_ack_[k]" },
		{ "ns::parse(char const*, int (*)(int)) const [clone .isra.0] [clone .cold]",
		  "ns::parse" },
		{ "ns::Less::operator()(int, int)", "ns::Less::operator()" },
		{ "ns::Less::operator()", "ns::Less::operator()" },
		{ "memcpy@@GLIBC_2.14", "memcpy" },
		{ "memcpy@plt", "memcpy@plt" },
		{ "core::fmt::write::h0123456789abcdef", "core::fmt::write" },
		{ "core[a1b2c3d4e5f60718]::fmt::write", "core::fmt::write" },
		{ "run::{lambda(int, char)#2}::operator()", "run::{lambda}::operator()" },
		{ "run::$_12::operator()", "run::{lambda}::operator()" },
		{ "app.Main$$Lambda$14/0x0000000800c03000.run", "app.Main$$Lambda.run" },
		{ "app.Main$$Lambda/0x00007f3c5c000a00.run", "app.Main$$Lambda.run" },
		{ "app/Main$$Lambda$7/1831932724.run_[j]", "app/Main$$Lambda.run" },
		{ "java.lang.invoke.LambdaForm$MH.0x0000000800c01400.invoke",
		  "java.lang.invoke.LambdaForm$MH.invoke" },
		{ "jdk.proxy2.$Proxy31.get", "jdk.proxy2.$Proxy.get" },
		{ "GeneratedMethodAccessor18.invoke", "GeneratedMethodAccessor.invoke" },
		{ "app.Main.lambda$main$0", "app.Main.lambda$main$0" },
		{ "handle (app.py:120)", "handle (app.py)" },
		{ "(anonymous server.js:31)", "(anonymous server.js)" },
		{ "<function f at 0x7f3a00c01b80>", "<function f>" },
		{ "libz.so.1.2.13+0x2a00", "[libz.so]" },
		{ "python3.11+0x1f00", "[python3.11]" },
		{ "main.(*Server).handle", "main.(*Server).handle" },
		{ "pkg.Thing.clone", "pkg.Thing.clone" },
		{ "main.init.0", "main.init.0" },
		{ "()", "()" },
		{ "_[j]", "_[j]" },
		{ "", "" },
	};
	SCOPED(diff_names_deinit) struct diff_names names = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_string_equal(diff_names_stem(&names, cases[i][0]), cases[i][1]);
}

TEST(the_cause_is_named_and_not_its_callers_or_callees)
{
	const struct {
		const char *name;
		const struct part *parts;
		const char *expected;
	} cases[] = {
		{ "no change", PARTS(BYSTANDERS(9000, 9000)), "same:" },
		{ "a slower machine", PARTS(BYSTANDERS(9000, 11000)), "same:" },
		{ "all of it far slower", PARTS(BYSTANDERS(9000, 27000)), "regressed:" },
		{ "a leaf under wrappers",
		  PARTS(BYSTANDERS(9000, 9000), { "main;x;y;+f", 9000, 10350 }),
		  "regressed: regressed f<y" },
		{ "and a faster machine",
		  PARTS(BYSTANDERS(9000, 7200), { "main;x;y;+f", 9000, 8280 }),
		  "regressed: regressed f<y" },
		{ "a function with all its callees",
		  PARTS(BYSTANDERS(9000, 9000), { "main;f", 3000, 3900 },
			{ "main;f;+g", 6000, 7800 }, { "main;f;h", 6000, 7800 }),
		  "regressed: regressed f<main" },
		{ "a helper, under one caller",
		  PARTS(BYSTANDERS(9000, 9000), { "main;a;h", 9000, 9000 },
			{ "main;b;h", 6000, 9000 }),
		  "regressed: regressed h<b" },
		{ "a helper, under all callers",
		  PARTS(BYSTANDERS(9000, 9000), { "main;a;h", 4000, 5200 },
			{ "main;b;h", 6000, 7800 }),
		  "regressed: regressed h<b" },
		{ "a small caller of a large helper",
		  PARTS(BYSTANDERS(9000, 9000), { "main;a;h", 30000, 30000 },
			{ "main;f;h", 3000, 6000 }),
		  "regressed: regressed f<main" },
		{ "three at once",
		  PARTS(BYSTANDERS(9000, 9000), { "main;f", 12000, 15000 },
			{ "main;g", 13000, 16500 }, { "main;h", 11000, 13500 }),
		  "regressed: regressed g<main, regressed f<main, regressed h<main" },
		{ "one up and one down",
		  PARTS(BYSTANDERS(9000, 9000), { "main;x;f", 9000, 12000 },
			{ "main;x;g", 9000, 6000 }),
		  "regressed: regressed f<x, improved g<x" },
		{ "most of the program",
		  PARTS({ "main;f", 80000, 92000 }, { "main;g", 20000, 20000 }),
		  "regressed: regressed f<main" },
		{ "most of the program improves",
		  PARTS({ "main;f", 80000, 64000 }, { "main;g", 20000, 20000 }),
		  "improved: improved f<main" },
		{ "recursion",
		  PARTS(BYSTANDERS(9000, 9000), { "main;f", 4000, 5200 },
			{ "main;f;f;f", 5000, 6500 }),
		  "regressed: regressed f<main" },
		{ "under the threshold", PARTS(BYSTANDERS(9e6, 9e6), { "main;f", 9e6, 9.4e6 }),
		  "same:" },
		{ "a new function", PARTS(BYSTANDERS(9000, 9000), { "main;a;f", 0, 900 }),
		  "regressed: regressed f<a" },
		{ "a clone",
		  PARTS(BYSTANDERS(9000, 9000), { "main;f.isra.0", 9000, 0 }, { "main;f", 0, 1000 },
			{ "main;f;f.part.1", 0, 8000 }),
		  "same:" },
		{ "inlined in one build",
		  PARTS(BYSTANDERS(9000, 9000), { "main;+f", 9000, 0 }, { "main;f", 0, 9000 }),
		  "same:" },
		{ "and without debug information",
		  PARTS(BYSTANDERS(9000, 9000), { "main;x", 9000, 2000 }, { "main;x;h", 3000, 0 },
			{ "main;x;f", 0, 7000 }, { "main;x;f;h", 0, 3000 }),
		  "same: moved f<x" },
		{ "renamed",
		  PARTS(BYSTANDERS(9000, 9000), { "main;a;f", 9000, 0 }, { "main;a;g", 0, 9100 }),
		  "same: moved g<a, moved f<a" },
		{ "renamed and slower",
		  PARTS(BYSTANDERS(9000, 9000), { "main;a;f", 9000, 0 }, { "main;a;g", 0, 14000 }),
		  "regressed: regressed a<main, moved g<a, moved f<a" },
		{ "nothing before", PARTS(BYSTANDERS(0, 9000)), "unknown:" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		for (size_t runs = 1; runs <= 3; runs += 2) {
			struct trial trial = { cases[i].parts, runs, .exact = true };
			sketch_expect(cases[i].name, outline(compare(&trial, 1)),
				      cases[i].expected);
		}
}

TEST(work_divides_each_side)
{
	struct trial trial = { PARTS(BYSTANDERS(9000, 27000)), 1, .exact = true,
			       .settings.per = "1000,3000" };
	sketch_expect("per", outline(compare(&trial, 1)), "same:");
}

// In how many of TRIALS the outline starts so.
static int count_outlines(const struct trial *trial, const char *start)
{
	int count = 0;
	for (uint64_t seed = 0; seed < TRIALS; seed++) {
		SCOPED(mem_release) char *text = outline(compare(trial, seed << 32));
		count += strncmp(text, start, strlen(start)) == 0;
	}
	return count;
}

#define WOBBLY(size, wobble)                                                          \
	{ "main;a", size, size, wobble }, { "main;b", size, size, wobble },           \
		{ "main;c", size, size, wobble }, { "main;c;d", size, size, wobble }, \
		{ "main;e", size, size, wobble }, { "main;e;g", size, size, wobble }, \
		{ "main;h", size, size, wobble },                                     \
	{                                                                             \
		"main;h;i", size, size, wobble                                        \
	}

TEST(noise_seldom_passes_for_a_regression)
{
	const struct {
		const char *name;
		struct trial trial;
	} cases[] = {
		{ "sampling", { PARTS(WOBBLY(300, 0)), 1, 0.05 } },
		{ "sampling, 3 runs", { PARTS(WOBBLY(300, 0)), 3, 0.1 } },
		{ "all wobble", { PARTS(WOBBLY(20000, 0.03)), 1, 0.05 } },
		{ "all wobble, 2 runs", { PARTS(WOBBLY(20000, 0.05)), 2, 0.05 } },
		{ "all wobble, 3 runs", { PARTS(WOBBLY(20000, 0.05)), 3, 0.1 } },
		{ "one is wild",
		  { PARTS(WOBBLY(20000, 0), { "main;gc", 20000, 20000, 0.3 }), 3, 0.1 } },
		{ "phases", { PARTS(WOBBLY(20000, 0.05)), 1, 0.05, .phased = true } },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		int alarms = count_outlines(&cases[i].trial, "regressed");
		if (alarms > TRIALS / 10)
			fail_msg("%s: %d false alarms", cases[i].name, alarms);
	}
}

TEST(a_regression_is_found_through_noise)
{
	const struct {
		const char *name;
		struct trial trial;
	} cases[] = {
		{ "one run", { PARTS(WOBBLY(2000, 0), { "main;x;+f", 5000, 5750 }), 1, 0.05 } },
		{ "5 runs",
		  { PARTS(WOBBLY(2000, 0.02), { "main;x;+f", 5000, 5750, 0.02 }), 5, 0.1 } },
		{ "3 runs",
		  { PARTS(WOBBLY(2000, 0.02), { "main;x;+f", 5000, 5750, 0.02 }), 3, 0.1 } },
		{ "phases, 3 runs",
		  { PARTS(WOBBLY(2000, 0.01), { "main;x;+f", 5000, 5750, 0.01 }), 3, 0.1,
		    .phased = true } },
		{ "phases, doubled",
		  { PARTS(WOBBLY(2000, 0.01), { "main;x;+f", 2000, 4000, 0.01 }), 1, 0.05,
		    .phased = true } },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		int found = count_outlines(&cases[i].trial, "regressed: regressed f<x");
		if (found < TRIALS * 6 / 10)
			fail_msg("%s: found %d times", cases[i].name, found);
	}
}

static double number_at(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

// A neighbour slows the bystanders, does not slow f, and slows g twice as much.
#define UNEVEN(f_after, g_after)                                                   \
	PARTS(BYSTANDERS(9000, 9000), { "main;x;+f", 12000, f_after, .tilt = -1 }, \
	      { "main;g", 6000, g_after, .tilt = 1 })

static const double busier_after[] = { 1, 1.1, 1.15, 1.4, 1, 1.3 };
static const double busier_before[] = { 1.1, 1, 1.4, 1.15, 1.3, 1 };

TEST(each_function_has_its_own_drift)
{
	const struct {
		const char *name;
		const struct part *parts;
		const char *expected;
	} cases[] = {
		{ "no change", UNEVEN(12000, 6000), "same:" },
		{ "what it does not slow", UNEVEN(13800, 6000), "regressed: regressed f<x" },
		{ "what it slows most", UNEVEN(12000, 6900), "regressed: regressed g<main" },
		{ "an improvement", UNEVEN(10200, 6000), "improved: improved f<x" },
	};
	for (size_t i = 0; i < 2 * ARRAY_SIZE(cases); i++) {
		struct trial trial = { cases[i / 2].parts, 3, .exact = true,
				       .slowness = i % 2 ? busier_before : busier_after };
		sketch_expect(cases[i / 2].name, outline(compare(&trial, 1)),
			      cases[i / 2].expected);
	}
}

TEST(sides_that_are_far_apart_are_not_levelled)
{
	// Both meet the same neighbour, and the after side does twice the work.
	struct trial trial = { PARTS(BYSTANDERS(9000, 18000),
				     { "main;x;+f", 12000, 24000, .tilt = -1 }),
			       3, .exact = true, .settings.total_threshold = "1000",
			       .slowness = (const double[]){ 1, 1, 1.1, 1.1, 1.3, 1.3 } };
	sketch_expect("twice", outline(compare(&trial, 1)), "same:");
}

TEST(levelling_changes_the_growth_and_not_the_amounts)
{
	struct trial trial = { UNEVEN(13800, 6000), 3, .exact = true, .slowness = busier_after };
	json_auto_t *result = compare(&trial, 1);
	json_t *first = json_array_get(json_object_get(result, "functions"), 0);
	assert_string_equal(text_at(first, "name"), "f");
	assert_true(number_at(first, "before") == 12000.0 * SKETCH_PERIOD);
	assert_true(number_at(first, "self_before") == 12000.0 * SKETCH_PERIOD);
	assert_true(number_at(first, "after") == 13800.0 * SKETCH_PERIOD);
	assert_true(number_at(result, "drift") > 0.15);
	assert_true(fabs(number_at(first, "change") - 0.15) < 0.02);
}

TEST(uneven_drift_neither_hides_a_regression_nor_passes_for_one)
{
	struct trial same = { UNEVEN(12000, 6000), 3, 0.1, .settings.total_threshold = "1000" };
	assert_in_range(count_outlines(&same, "regressed"), 0, TRIALS / 20);
	struct trial grown = same;
	grown.parts = UNEVEN(13800, 6000);
	assert_in_range(count_outlines(&grown, "regressed: regressed f<x"), TRIALS * 8 / 10,
			TRIALS);
}

#define SCATTERED(f_after)                                                                   \
	PARTS({ "main;a", 9000, 9360 }, { "main;b", 9000, 9720 }, { "main;c", 9000, 10080 }, \
	      { "main;d", 9000, 9360 }, { "main;e", 9000, 10080 }, { "main;g", 9000, 9720 }, \
	      { "main;f", 9000, f_after })

TEST(a_function_that_stood_still_does_not_fall_against_a_doubtful_drift)
{
	struct trial trial = { SCATTERED(9000), 3, .exact = true };
	sketch_expect("still", outline(compare(&trial, 1)), "same:");
	trial.parts = SCATTERED(8000);
	sketch_expect("fell", outline(compare(&trial, 1)), "improved: improved f<main");
	trial.parts = PARTS(BYSTANDERS(9000, 11000), { "main;f", 9000, 9900 });
	sketch_expect("a sure drift", outline(compare(&trial, 1)), "improved: improved f<main");
}

TEST(a_callee_that_bears_the_growth_is_named_despite_its_own_noise)
{
	// Under another caller it differs much from run to run, alike on both sides.
	struct trial trial = { PARTS(BYSTANDERS(9000, 9000), { "main;x", 300, 300 },
				     { "main;x;+f", 12000, 13800 },
				     { "main;y;+f", 600, 600, .tilt = 99 }),
			       3, .exact = true,
			       .slowness = (const double[]){ 0.99, 0.99, 1, 1, 1.01, 1.01 } };
	sketch_expect("f", outline(compare(&trial, 1)), "regressed: regressed f<x");
}

TEST(one_run_forgives_small_functions_more)
{
	const struct {
		const char *name;
		const struct part *parts;
		const char *expected;
	} cases[] = {
		{ "a burst", PARTS(BYSTANDERS(9000, 9000), { "main;f", 0, 900, .burst = true }),
		  "same:" },
		{ "a large burst",
		  PARTS(BYSTANDERS(9000, 9000), { "main;f", 0, 6000, .burst = true }),
		  "regressed: regressed f<main" },
		{ "amid scatter",
		  PARTS({ "main;a", 9000, 9360 }, { "main;b", 9000, 8640 },
			{ "main;c", 9000, 9000 }, { "main;d", 9000, 9360 },
			{ "main;e", 9000, 8640 }, { "main;f", 1000, 1600 }),
		  "same:" },
		{ "amid none", PARTS(BYSTANDERS(9000, 9000), { "main;f", 1000, 1600 }),
		  "regressed: regressed f<main" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct trial trial = { cases[i].parts, 1, .exact = true };
		sketch_expect(cases[i].name, outline(compare(&trial, 1)), cases[i].expected);
	}
}

// Six pods of `web` and 40 of other programs. Each pod of web has its own mix of work, and in each
// minute they all share a mix too.
static char *compare_fleet(double by_pod, double by_minute, double growth, uint64_t seed)
{
	struct dice dice = { seed };
	struct error err;
	SCOPED(diff_release) struct diff *diff = create(&(struct diff_settings){ 0 });
	for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
		SCOPED(profile_release) struct profile *profile = profile_create();
		profile->start = SKETCH_START + side * HOUR;
		profile->end = profile->start + SLICES * MINUTE;
		double minutes[SLICES];
		for (int i = 0; i < SLICES; i++)
			minutes[i] = exp(by_minute * normal(&dice));
		for (int pod = 0; pod < 46; pod++) {
			SCOPED(mem_release) char *labels = mem_printf("pod=%d-%d", side, pod);
			SCOPED(mem_release) char *other = mem_printf("job%d", pod % 5);
			uint32_t thread = add_thread(profile, pod < 6 ? "web" : other, labels);
			double own = exp(by_pod * normal(&dice)) * (side ? growth : 1);
			for (int i = 0; i < SLICES; i++) {
				int64_t time = profile->start + i * MINUTE;
				add_samples(profile, thread, pod < 6 ? "serve;parse" : other, 6000,
					    time);
				add_samples(profile, thread, "serve;render",
					    pod < 6 ? 3000 * own * minutes[i] : 0, time);
			}
		}
		const int64_t *cuts;
		diff_cut_range(diff, side, profile->start, profile->end, &cuts);
		require(diff_add_range(diff, side, profile, &err));
	}
	return outline(conclude(diff));
}

TEST(a_fleet_is_judged_by_its_pods_and_its_minutes)
{
	int alarms = 0;
	for (uint64_t seed = 0; seed < 4; seed++) {
		SCOPED(mem_release) char *pods = compare_fleet(0.3, 0, 1, seed << 32);
		SCOPED(mem_release) char *minutes = compare_fleet(0, 0.3, 1, seed << 32);
		alarms += (strcmp(pods, "same:") != 0) + (strcmp(minutes, "same:") != 0);
		sketch_expect("growth", compare_fleet(0.01, 0.01, 1.15, seed << 32),
			      "regressed: regressed render<serve");
	}
	assert_int_equal(alarms, 0);
}

TEST(ranges_are_cut_at_round_times)
{
	static const struct {
		int64_t since, length, step;
	} cases[] = {
		{ 7 * SECOND, 15 * MINUTE, 2 * MINUTE }, { 61 * SECOND, HOUR, 10 * MINUTE },
		{ 5 * MINUTE, DAY, 2 * HOUR },		 { 0, 30 * DAY, 60 * HOUR },
		{ 1, 3 * SECOND, 500 * MILLISECOND },	 { 0, 1, 1 },
		{ 0, INT64_MAX - SKETCH_START, HOUR },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		SCOPED(diff_release) struct diff *diff = create(&(struct diff_settings){ 0 });
		int64_t since = SKETCH_START + cases[i].since;
		const int64_t *cuts;
		size_t count =
			diff_cut_range(diff, DIFF_AFTER, since, since + cases[i].length, &cuts);
		assert_in_range(count, cases[i].length > 1 ? 5 : 1, 13);
		assert_int_equal(cuts[0], since);
		assert_int_equal(cuts[count], since + cases[i].length);
		for (size_t at = 1; at < count; at++)
			assert_true(cuts[at] > cuts[at - 1] && cuts[at] % cases[i].step == 0);
	}
}

TEST(critical_values_match_the_tables)
{
	static const double cases[][3] = { { 0.01, 5, 3.365 },
					   { 0.001, 8, 4.501 },
					   { 0.0005, 15, 4.073 },
					   { 0.001, 120, 3.160 } };
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_true(fabs(noise_critical_value(cases[i][0], cases[i][1]) / cases[i][2] - 1) <
			    0.02);
}

TEST(any_two_profiles_can_be_compared_in_every_format)
{
	static const char *const formats[] = { "top", "json", "folded", "svg", "html" };
	int compared = 0;
	for (uint64_t seed = 0; seed < 30; seed++) {
		struct dice dice = { seed << 32 };
		struct error err;
		struct diff_options options = { .output.value = "samples", .max_nodes = 5 };
		require(diff_options_parse(&options, &(struct diff_settings){ 0 }, true, &err));
		SCOPED(diff_release) struct diff *diff = diff_create(&options);
		size_t runs = 1 + seed % 3;
		for (size_t i = 0; i < 2 * runs; i++) {
			SCOPED(profile_release) struct profile *run = sketch_random(&dice);
			require(diff_add_run(diff, i % 2, run, runs, &err));
		}
		json_auto_t *result = conclude(diff);
		compared += strcmp(text_at(result, "verdict"), "unknown") != 0;
		assert_in_range(json_array_size(json_object_get(result, "nodes")), 1, 5);
		for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
			SCOPED(buf_deinit) struct buf out = { 0 };
			assert_true(diff_write(diff, diff_format_named(formats[i], &err), GIB, &out,
					       &err));
		}
	}
	assert_in_range(compared, 15, 30);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_lose_what_differs_between_builds),
		cmocka_unit_test(the_cause_is_named_and_not_its_callers_or_callees),
		cmocka_unit_test(work_divides_each_side),
		cmocka_unit_test(noise_seldom_passes_for_a_regression),
		cmocka_unit_test(a_regression_is_found_through_noise),
		cmocka_unit_test(each_function_has_its_own_drift),
		cmocka_unit_test(sides_that_are_far_apart_are_not_levelled),
		cmocka_unit_test(levelling_changes_the_growth_and_not_the_amounts),
		cmocka_unit_test(uneven_drift_neither_hides_a_regression_nor_passes_for_one),
		cmocka_unit_test(
			a_function_that_stood_still_does_not_fall_against_a_doubtful_drift),
		cmocka_unit_test(a_callee_that_bears_the_growth_is_named_despite_its_own_noise),
		cmocka_unit_test(one_run_forgives_small_functions_more),
		cmocka_unit_test(a_fleet_is_judged_by_its_pods_and_its_minutes),
		cmocka_unit_test(ranges_are_cut_at_round_times),
		cmocka_unit_test(critical_values_match_the_tables),
		cmocka_unit_test(any_two_profiles_can_be_compared_in_every_format),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
