#include <stdio.h>

#include "agent/gpu/drm/fdinfo.h"
#include "agent/gpu/rocprofiler/counters.h"
#include "base/clock.h"
#include "unit.h"

static bool parse(const char *keys, struct drm_usage *usage)
{
	SCOPED(mem_release) char *text = mem_printf("pos:\t0\ndrm-driver:\tany\n%s", keys);
	return drm_usage_parse(text, usage);
}

TEST(fdinfo_memory)
{
	static const struct {
		const char *name, *keys;
		uint64_t bytes;
	} cases[] = {
		{ "none", "", 0 },
		{ "the old key", "drm-memory-vram:\t2 KiB\ndrm-memory-gtt: \t9 KiB\n", 2048 },
		{ "both keys", "drm-resident-vram: 2 MiB\ndrm-memory-vram: 2048 KiB\n", 2 * MIB },
		{ "resident before total", "drm-total-local0: 9\ndrm-resident-local0: 5\n", 5 },
		{ "only a total", "drm-total-memory: 9\ndrm-shared-memory: 4\n", 9 },
		{ "two tiles", "drm-resident-vram0: 1\ndrm-resident-vram1: 2\n", 3 },
		{ "none of its own", "drm-resident-system: 1\ndrm-resident-gtt: 2\n", 3 },
		{ "none in its own", "drm-resident-vram0: 0\ndrm-resident-gtt: 2\n", 0 },
		{ "cycles are not memory", "drm-total-cycles-rcs: 77\n", 0 },
		{ "an unknown unit", "drm-resident-vram: 1 GB\n", 0 },
		{ "negative", "drm-resident-vram: -1\n", 0 },
		{ "too large", "drm-resident-vram: 17592186044417 MiB\n", 0 },
		{ "cut short", "drm-resident-vram: 12", 0 },
	};
	struct drm_usage usage;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		if (!parse(cases[i].keys, &usage) || usage.bytes != cases[i].bytes)
			fail_msg("%s", cases[i].name);
	assert_false(drm_usage_parse((char[]){ "pos:\t0\ndrm-client-id:\t1\n" }, &usage));
}

TEST(fdinfo_shares_of_one_second)
{
	static const struct {
		const char *name, *before, *after;
		double share;
	} cases[] = {
		{ "time", "drm-engine-a: 5 ns\n", "drm-engine-a: 500000005 ns\n", 0.5 },
		{ "first use", "", "drm-engine-a: 250000000 ns\n", 0.25 },
		{ "two engines", "", "drm-engine-capacity-a: 2\ndrm-engine-a: 500000000 ns\n",
		  0.25 },
		{ "more than all", "", "drm-engine-a: 2000000000 ns\n", 1 },
		{ "a step back", "drm-engine-a: 9 ns\n", "drm-engine-a: 5 ns\n", 0 },
		{ "cycles", "drm-cycles-a: 1\ndrm-total-cycles-a: 10\n",
		  "drm-cycles-a: 4\ndrm-total-cycles-a: 14\n", 0.75 },
		{ "a stopped clock", "drm-total-cycles-a: 9\n",
		  "drm-cycles-a: 4\ndrm-total-cycles-a: 9\n", 0 },
		{ "a frequency", "", "drm-cycles-a: 500000\ndrm-maxfreq-a: 2 MHz\n", 0.25 },
		{ "time before cycles", "",
		  "drm-engine-a: 500000000 ns\ndrm-cycles-a: 1\ndrm-maxfreq-a: 1 KHz\n", 0.5 },
	};
	struct drm_usage before, after;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		if (!parse(cases[i].before, &before) || !parse(cases[i].after, &after) ||
		    after.engine_count != 1 ||
		    drm_engine_share(after.engines, &before, SECOND) != cases[i].share)
			fail_msg("%s", cases[i].name);

	// Time that was counted before a step back is not counted again.
	require(parse("drm-engine-a: 9 ns\n", &before) && parse("drm-engine-a: 5 ns\n", &after));
	drm_engine_share(after.engines, &before, SECOND);
	assert_int_equal(after.engines[0].time, 9);
}

TEST(kinds_of_counter)
{
	static const struct {
		const char *formula;
		enum counter_kind kind;
		size_t registers;
	} cases[] = {
		{ "A", COUNTER_SUM, 1 },
		{ "(SUM*32 + (A - B)*64) / 1024.0", COUNTER_SUM, 2 },
		{ "A/CU_NUM/simd_count", COUNTER_SUM, 1 },
		{ "avr(A,16)", COUNTER_SUM, 1 },
		{ "A[0]+A[1]", COUNTER_SUM, 1 },
		{ "reduce(accumulate(A, HIGH_RES),sum)", COUNTER_SUM, 1 },
		{ "reduce(select(A,[DIMENSION_XCC=[0]]),sum)", COUNTER_SUM, 1 },
		{ "max(A,16)", COUNTER_PEAK, 1 },
		{ "reduce(A,min)", COUNTER_PEAK, 1 },
		{ "100*A/SUM", COUNTER_LEVEL, 2 },
		{ "A*B", COUNTER_LEVEL, 2 },
		{ "100-A", COUNTER_LEVEL, 1 },
		{ "simd_count", COUNTER_LEVEL, 0 },
		{ "(A", COUNTER_LEVEL, 1 },
		{ "A%B", COUNTER_LEVEL, 1 },
		{ "IT+IT", COUNTER_LEVEL, 0 },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct counter_catalog catalog = { 0 };
		counter_catalog_add(&catalog, "A", "SQ", NULL);
		counter_catalog_add(&catalog, "B", "SQ", "");
		counter_catalog_add(&catalog, "simd_count", "", "");
		counter_catalog_add(&catalog, "SUM", NULL, "sum(B,16)");
		const struct counter *it =
			counter_catalog_add(&catalog, "IT", NULL, cases[i].formula);
		counter_list registers = { 0 };
		if (counter_catalog_examine(&catalog, it, &registers) != cases[i].kind ||
		    registers.count != cases[i].registers)
			fail_msg("%s", cases[i].formula);
		vec_free(&registers);
		counter_catalog_deinit(&catalog);
	}
}

TEST(limits_of_counter_names)
{
	struct counter_names names;
	struct error err;
	char text[1024] = "";
	memset(text, 'A', COUNTERS_MAX_NAME);
	assert_true(counter_names_parse(text, &names, &err));
	text[COUNTERS_MAX_NAME] = 'A';
	assert_false(counter_names_parse(text, &names, &err));

	for (int i = 0, used = 0; i <= COUNTERS_MAX; i++) {
		used += snprintf(text + used, sizeof(text) - used, "C%d, C0,", i);
		assert_int_equal(counter_names_parse(text, &names, &err), i < COUNTERS_MAX);
	}
	assert_contains(err.text, "more than 64");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(fdinfo_memory),
		cmocka_unit_test(fdinfo_shares_of_one_second),
		cmocka_unit_test(kinds_of_counter),
		cmocka_unit_test(limits_of_counter_names),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
