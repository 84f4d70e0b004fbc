// The queue that puts perf's records in order of time.
#include "dice.h"
#include "perfdata/order.h"
#include "perfdata/record.h"
#include "unit.h"

static const struct perf_event_header record = { PERF_RECORD_SAMPLE, 0, sizeof(record) };

// Tags count the records as they are pushed, so equal times must have rising tags.
static size_t take_in_order(struct order *order, int64_t before)
{
	size_t count = 0;
	for (struct order_entry entry, last = { -1 }; order_take(order, before, &entry); count++) {
		assert_true(entry.time < before);
		assert_true(last.time < entry.time ||
			    (last.time == entry.time && last.tag < entry.tag));
		last = entry;
	}
	return count;
}

TEST(overlapping_runs_come_out_in_order_of_time_and_then_of_arrival)
{
	for (uint64_t seed = 0; seed < 300; seed++) {
		struct dice dice = { seed };
		struct order order = { 0 };
		uint32_t pushed = 0, early = 0;
		for (uint64_t run = 0; run < seed % 70; run++) {
			int64_t time = dice_roll(&dice, 1 + 4 * run);
			for (uint32_t left = dice_roll(&dice, 20); left; left--) {
				time += dice_roll(&dice, 3);
				early += time < 50;
				order_push(&order, time, (const uint8_t *)&record, pushed++, false);
			}
		}
		assert_int_equal(take_in_order(&order, 50), early);
		order_push(&order, 0, (const uint8_t *)&record, pushed++, true); // It is late.
		assert_int_equal(take_in_order(&order, INT64_MAX), pushed - early);
		order_deinit(&order);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(overlapping_runs_come_out_in_order_of_time_and_then_of_arrival),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
