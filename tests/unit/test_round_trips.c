// What is written can be read back, for profiles made at random.
#include <inttypes.h>

#include "sketch.h"
#include "unit.h"

#define SEEDS 250

static void for_each_seed(void (*check)(const char *seed, const struct profile *profile))
{
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		SCOPED(mem_release) char *name = mem_printf("seed %" PRIu64, seed);
		SCOPED(profile_release)
		struct profile *profile = sketch_random(&(struct dice){ seed });
		check(name, profile);
	}
}

static void check_snapshot(const char *seed, const struct profile *profile)
{
	SCOPED(profile_release)
	struct profile *back = sketch_round_trip(profile, "snap", (struct output_options){ 0 });
	SCOPED(mem_release) char *expected = sketch_dump(profile);
	sketch_expect(seed, sketch_dump(back), expected);
}

TEST(a_snapshot_keeps_every_field)
{
	for_each_seed(check_snapshot);
}

static void check_folded(const char *seed, const struct profile *profile)
{
	static const char *const groups[] = { NULL, "thread,pod" };
	for (size_t i = 0; i < ARRAY_SIZE(groups); i++) {
		struct output_options options = { "all", "period", groups[i] };
		SCOPED(mem_release) char *text = sketch_write(profile, "folded", options);
		SCOPED(profile_release)
		struct profile *back = sketch_round_trip(profile, "folded", options);
		sketch_expect(seed, sketch_write(back, "folded", (struct output_options){ 0 }),
			      text);
		// And so it does by way of the other formats.
		SCOPED(profile_release)
		struct profile *as_pprof =
			sketch_round_trip(back, "pprof", (struct output_options){ 0 });
		SCOPED(profile_release)
		struct profile *as_snap =
			sketch_round_trip(as_pprof, "snap", (struct output_options){ 0 });
		sketch_expect(seed, sketch_write(as_snap, "folded", (struct output_options){ 0 }),
			      text);
	}
}

TEST(folded_text_comes_back_byte_for_byte)
{
	for_each_seed(check_folded);
}

static void check_pprof(const char *seed, const struct profile *profile)
{
	static const char *const types[] = { "cpu", "off_cpu", "cycles_u" };
	static const char *const values[] = { "samples", "period" };
	SCOPED(profile_release)
	struct profile *back = sketch_round_trip(profile, "pprof", (struct output_options){ 0 });
	assert_int_equal(back->start, profile->start);
	assert_int_equal(back->end, profile->end);
	bool sampled[ARRAY_SIZE(types)] = { 0 };
	vec_each(sample, &profile->samples)
		sampled[sample->event] = true;
	for (size_t i = 0; i < ARRAY_SIZE(types) * 4; i++) {
		struct output_options options = { types[i / 4], values[i % 2],
						  "host,namespace,pod,thread", i & 2 };
		SCOPED(mem_release) char *expected = sketch_write(profile, "folded", options);
		if (sampled[i / 4])
			sketch_expect(seed, sketch_write(back, "folded", options), expected);
	}
}

TEST(pprof_keeps_stacks_labels_inlining_and_both_values_of_each_event)
{
	for_each_seed(check_pprof);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_snapshot_keeps_every_field),
		cmocka_unit_test(folded_text_comes_back_byte_for_byte),
		cmocka_unit_test(pprof_keeps_stacks_labels_inlining_and_both_values_of_each_event),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
