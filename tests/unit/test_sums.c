// What a query adds up with, against plain loops.
#include "unit.h"

#include "base/clock.h"
#include "base/rank.h"
#include "dice.h"
#include "tools/collector/store/summary.h"
#include "tools/collector/store/sums.h"

#define GROUPS 3
#define NUMBERS 300

static int compare_descending(const void *left, const void *right)
{
	return COMPARE(*(const int64_t *)right, *(const int64_t *)left);
}

TEST(a_rank_is_that_of_sorting)
{
	struct dice dice = { 1 };
	for (int bits = 0; bits < 64; bits++) {
		int64_t values[40], sorted[ARRAY_SIZE(values)];
		for (size_t i = 0; i < ARRAY_SIZE(values); i++)
			values[i] = (int64_t)dice_bits(&dice) >> (i % 2 ? bits : 60);
		values[0] = bits % 3 ? values[0] : INT64_MIN;
		values[1] = bits % 4 ? values[1] : INT64_MAX;
		memcpy(sorted, values, sizeof(values));
		qsort(sorted, ARRAY_SIZE(sorted), sizeof(*sorted), compare_descending);
		for (size_t rank = 0; rank < ARRAY_SIZE(values); rank++)
			assert_int_equal(rank_from_top(values, ARRAY_SIZE(values), rank),
					 sorted[rank]);
	}
	assert_int_equal(rank_from_top((int64_t[]){ 7 }, 1, 0), 7);
}

// Their differences take from one byte to three.
static uint32_t number_at(uint64_t place)
{
	return (uint32_t)(place * place * place / 40 + place);
}

static void settle(struct sums *sums)
{
	SCOPED(abacus_deinit) struct abacus abacus = { 0 };
	vec_each(account, &sums->accounts)
		account_settle(account, &abacus);
	sums_note_settled(sums);
}

static void add_section(struct sums *sums, uint32_t group, const struct sum *entries, size_t count)
{
	SCOPED(buf_deinit) struct buf plain = { 0 };
	rollup_pack_section(&plain, 1, 0, entries, count);
	struct cursor in = cursor_over(plain.data, plain.size);
	struct rollup_section section = { unpack_signed(&in) };
	section.period = unpack_signed(&in);
	section.each = unpack_signed(&in);
	size_t size = unpack_number(&in);
	section.entries = cursor_over(cursor_take(&in, size, 1), size);
	sums_add_section(sums, group, section);
}

static void add_some(struct dice *dice, struct sums *sums, uint32_t group, struct sum *wanted)
{
	struct sum entries[NUMBERS];
	struct profile_sample samples[NUMBERS];
	int64_t each = dice_pick(dice, ((int64_t[]){ 20, 20, 20, 7, -3, 0 }));
	bool rolled = dice_roll(dice, 2), uneven = !dice_roll(dice, 4);
	bool uncounted = !rolled && !dice_roll(dice, 8);
	size_t count = 0, gap = 1 + dice_roll(dice, 30);
	for (size_t place = dice_roll(dice, 3); place < NUMBERS;
	     place += 1 + dice_roll(dice, gap)) {
		uint64_t times =
			dice_roll(dice, 5) ? 1 : dice_pick(dice, ((int[]){ 0, 2, 127, 128 }));
		int64_t weight = (int64_t)times * each + (uneven ? dice_roll(dice, 2) : 0);
		entries[count] = (struct sum){ number_at(place), times, weight };
		samples[count++] =
			(struct profile_sample){ 0, weight, times, .stack = number_at(place) };
		sum_add(&wanted[place], uncounted ? 0 : times, weight);
	}
	if (rolled)
		add_section(sums, group, entries, count);
	else
		sums_add_samples(sums, group, 1, samples, count, uncounted);
}

TEST(sums_are_the_same_whenever_they_are_settled)
{
	for (uint64_t seed = 0; seed < 20; seed++) {
		struct dice dice = { seed };
		struct sum wanted[GROUPS][NUMBERS] = { 0 };
		SCOPED(sums_deinit) struct sums all = { 0 }, left = { 0 }, right = { 0 };
		for (int i = 0; i < 40; i++) {
			struct sums *sums = dice_roll(&dice, 2) ? &left : &right;
			uint32_t group = dice_roll(&dice, GROUPS);
			add_some(&dice, sums, group,
				 wanted[sums == &left ? group : GROUPS - 1 - group]);
			if (!dice_roll(&dice, 10))
				settle(sums);
		}
		sums_absorb(&all, &left, (uint32_t[]){ 0, 1, 2 });
		sums_absorb(&all, &right, (uint32_t[]){ 2, 1, 0 });
		settle(&all);
		assert_int_equal(all.accounts.count, GROUPS);
		vec_each(account, &all.accounts) {
			struct sum total = { 0 };
			for (size_t place = 0; place < NUMBERS; place++) {
				struct sum got = { 0 };
				vec_each(sum, &account->sums)
					got = sum->key == number_at(place) ? *sum : got;
				assert_int_equal(got.count, wanted[account->group][place].count);
				assert_int_equal(got.weight, wanted[account->group][place].weight);
				assert_true(got.key <= account->highest);
				sum_add(&total, got.count, got.weight);
			}
			assert_int_equal(account->count, total.count);
			assert_int_equal(account->weight, total.weight);
		}
	}
}

TEST(a_total_stops_at_the_largest_number)
{
	SCOPED(sums_deinit) struct sums sums = { 0 };
	struct profile_sample samples[9];
	for (size_t i = 0; i < ARRAY_SIZE(samples); i++)
		samples[i] = (struct profile_sample){ 0, INT64_MAX / 4, 1, .stack = 5 };
	sums_add_samples(&sums, 0, 1, samples, ARRAY_SIZE(samples), false);
	settle(&sums);
	assert_int_equal(sums.accounts.items[0].weight, INT64_MAX);
	assert_int_equal(sums.accounts.items[0].count, ARRAY_SIZE(samples));
}

// A rollup with one reading of a cumulative counter, in the step that starts at a minute.
static struct profile *rollup_with(int64_t start, double value)
{
	struct profile *profile = profile_create();
	profile->start = start;
	struct profile_series model = { profile_string(profile, "energy"), .cumulative = true };
	struct summary reading = { MINUTE, MINUTE, value, value, value, value, 1 };
	summary_write(&(summary_list){ &reading, 1 }, &model, 0, profile);
	return profile;
}

TEST(a_step_that_two_rollups_share_has_the_later_reading)
{
	SCOPED(profile_release)
	struct profile *early = rollup_with(0, 10), *late = rollup_with(MINUTE + 5 * SECOND, 20);
	for (int late_first = 0; late_first < 2; late_first++) {
		summary_list list = { 0 };
		summary_add_series(&list, MINUTE, late_first ? late : early, 0);
		summary_add_series(&list, MINUTE, late_first ? early : late, 0);
		summary_settle(&list, MINUTE);
		require(list.count == 1);
		assert_int_equal((int)summary_value(list.items, true), 20);
		vec_free(&list);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_rank_is_that_of_sorting),
		cmocka_unit_test(sums_are_the_same_whenever_they_are_settled),
		cmocka_unit_test(a_total_stops_at_the_largest_number),
		cmocka_unit_test(a_step_that_two_rollups_share_has_the_later_reading),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
