// Whom a reader's end is blamed on, and the amdgpu driver's files. tests/e2e/test_gpu.py runs the
// whole, with the library.
#include "agent/gpu/amd_kfd.h"
#include "agent/gpu/blame.h"
#include "tests/unit/unit.h"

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

TEST(with_no_fallback_one_crash_is_forgiven)
{
	struct gpu_blame blame = { 0 };
	const struct gpu_device_cautions *all = &blame.cautions.devices[GPU_ALL_DEVICES];
	struct gpu_call call = reading(GPU_WAY_ONLY, GPU_ALL_DEVICES, 1);
	assert_int_equal(gpu_blame(&blame, GPU_CRASHED, call, 0, SECOND).delay, GPU_FIRST_DELAY);
	assert_int_equal(all->resting | all->by_fallback, 0);
	gpu_blame(&blame, GPU_CRASHED, call, SECOND, 2 * SECOND);
	assert_int_equal(all->resting, 2);
	assert_int_equal(all->by_fallback, 0);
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
		int32_t status;
		double first, second;
	} cases[] = {
		{ "a number", "68719476736\n", AMD_MEMORY_TOTAL, PERFSNAP_OK, 68719476736 },
		{ "below zero", "-5000", AMD_EDGE_TEMPERATURE, PERFSNAP_OK, -5000 },
		{ "empty", "", AMD_BUSY, PERFSNAP_FAILED },
		{ "trailing text", "12x\n", AMD_BUSY, PERFSNAP_FAILED },
		{ "overflow", "99999999999999999999\n", AMD_POWER, PERFSNAP_FAILED },
		{ "a level", "0: 500Mhz \n1: 1700Mhz *\n", AMD_SHADER_CLOCK, PERFSNAP_OK, 1.7e9 },
		{ "deep sleep", "S: 19Mhz *\n0: 500Mhz \n", AMD_SHADER_CLOCK, PERFSNAP_OK, 19e6 },
		{ "no level in use", "0: 500Mhz \n", AMD_SHADER_CLOCK, PERFSNAP_FAILED },
		{ "a star alone", "*", AMD_MEMORY_CLOCK, PERFSNAP_FAILED },
		{ "deferred errors", "ue: 1\nce: 5\nde: 9\n", AMD_ECC, PERFSNAP_OK, 5, 1 },
		{ "one count", "ue: 1\n", AMD_ECC, PERFSNAP_FAILED },
		{ "an APU's table", "xx\2\1", AMD_THROTTLE, PERFSNAP_ABSENT },
		{ "a later table", "xx\1\4", AMD_THROTTLE, PERFSNAP_ABSENT },
		{ "a short table", "xx\1\3", AMD_THROTTLE, PERFSNAP_FAILED },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		double answers[2] = { 0 };
		int32_t status = amd_sysfs_parse(cases[i].probe, cases[i].text,
						 strlen(cases[i].text), answers);
		if (status != cases[i].status || answers[0] != cases[i].first ||
		    answers[1] != cases[i].second)
			fail_msg("%s: status %d, answer %g", cases[i].name, status, answers[0]);
	}
}

TEST(kfd_nodes_are_matched_to_cards)
{
	struct amd_card items[] = {
		{ "0000:c1:00.0" }, { "0000:c2:00.0" }, { "0000:c2:00.1" }, { "0001:c1:00.0" }
	};
	amd_card_list cards = { items, ARRAY_SIZE(items) };
	static const struct {
		const char *name, *text;
		int card;
		uint32_t units;
	} cases[] = {
		{ "whole", "simd_count 416\nsimd_per_cu 4\nlocation_id 49408\ndomain 0\n", 0, 104 },
		{ "by arrays",
		  "array_count 8\nsimd_arrays_per_engine 2\ncu_per_simd_array 10\nlocation_id "
		  "49664\n",
		  1, 40 },
		{ "a partition", "location_id 49411\n", 0 },
		{ "a virtual function", "location_id 49665\n", 2 },
		{ "another domain", "location_id 49408\ndomain 1\n", 3 },
		{ "a longer key", "other_location_id 49408\nlocation_id_x 49408\n", -1 },
		{ "empty", "", -1 },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct amd_kfd_node node;
		int card = amd_kfd_parse_node(cases[i].text, &cards, &node) ? (int)node.card : -1;
		if (card != cases[i].card || node.units != cases[i].units)
			fail_msg("%s: card %d, %u units", cases[i].name, card, node.units);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_crash_moves_one_reading_to_the_fallback_and_another_rests_it),
		cmocka_unit_test(with_no_fallback_one_crash_is_forgiven),
		cmocka_unit_test(hangs_rest_a_reading_then_its_device_for_ever_longer),
		cmocka_unit_test(ends_that_teach_nothing_back_off),
		cmocka_unit_test(a_crash_on_opening_tries_the_two_ways_in_turn),
		cmocka_unit_test(the_drivers_files_are_parsed),
		cmocka_unit_test(kfd_nodes_are_matched_to_cards),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
