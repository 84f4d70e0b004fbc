#include <inttypes.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/units.h"
#include "unit.h"

#define REFUSED INT64_MIN
#define NOW (INT64_C(1767323045) * SECOND) // 2026-01-02T03:04:05Z

struct parse_case {
	const char *text;
	int64_t value;
};

static void check_cases(bool (*parse)(const char *, int64_t *, struct error *),
			const struct parse_case *cases, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct error err;
		int64_t value;
		if (!parse(cases[i].text, &value, &err)) {
			assert_contains(err.text, cases[i].text);
			value = REFUSED;
		}
		if (value != cases[i].value)
			fail_msg("\"%s\" gave %" PRId64, cases[i].text, value);
	}
}

TEST(integers)
{
	static const struct parse_case cases[] = {
		{ "0", 0 },
		{ "-12", -12 },
		{ "010", 10 },
		{ "9223372036854775807", INT64_MAX },
		{ "9223372036854775808", REFUSED },
		{ "", REFUSED },
		{ "1.5", REFUSED },
		{ "0x10", REFUSED },
		{ "1,000", REFUSED },
	};
	check_cases(units_parse_integer, cases, ARRAY_SIZE(cases));
}

TEST(reals)
{
	static const char *const refused[] = { "", "nan", "inf", "1e999", "1,5", "2%" };
	struct error err;
	double value;
	assert_true(units_parse_real("-1.5e2", &value, &err) && value == -150);
	for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
		if (units_parse_real(refused[i], &value, &err))
			fail_msg("took \"%s\"", refused[i]);
}

TEST(durations)
{
	static const struct parse_case cases[] = {
		{ "0", 0 },
		{ "7ns", 7 },
		{ "3us", 3000 },
		{ "500ms", SECOND / 2 },
		{ "1.5s", 1500 * MILLISECOND },
		{ ".1s", 100 * MILLISECOND },
		{ "10 s", 10 * SECOND },
		{ "1h30m", 90 * MINUTE },
		{ "1h 30m", 90 * MINUTE },
		{ "7D", 7 * DAY },
		{ "50000d", 50000 * DAY },
		{ "60000d", REFUSED },
		{ "50000d50000d", REFUSED },
		{ "10", REFUSED },
		{ "", REFUSED },
		{ "s", REFUSED },
		{ ".s", REFUSED },
		{ "-1s", REFUSED },
		{ "1e3s", REFUSED },
		{ "1.2.3s", REFUSED },
		{ "1,5s", REFUSED },
		{ "1h30", REFUSED },
		{ "1week", REFUSED },
	};
	check_cases(units_parse_duration, cases, ARRAY_SIZE(cases));
}

TEST(sizes)
{
	static const struct parse_case cases[] = {
		{ "0", 0 },
		{ "4096", 4096 },
		{ "12B", 12 },
		{ "64k", 64 * KIB },
		{ "1.5 MiB", 1536 * KIB },
		{ "256Mi", 256 * MIB },
		{ "1G", GIB },
		{ "2T", 2048 * GIB },
		{ "1kB", 1000 },
		{ "1KB", 1000 },
		{ "1.5 mb", 1500000 },
		{ "1GB", 1000000000 },
		{ "2TB", 2000000000000 },
		{ "9999999T", REFUSED },
		{ "", REFUSED },
		{ "-1", REFUSED },
		{ "1M1K", REFUSED },
		{ "1X", REFUSED },
	};
	check_cases(units_parse_size, cases, ARRAY_SIZE(cases));
	assert_string_equal(units_size(1000).text, "1000B");
	assert_string_equal(units_size(2000000000000).text, "1.819TiB");
}

static bool parse_time(const char *text, int64_t *ns, struct error *err)
{
	return units_parse_time(text, NOW, ns, err);
}

TEST(times)
{
	static const struct parse_case cases[] = {
		{ "now", NOW },
		{ "15m", NOW - 15 * MINUTE },
		{ "2026-01-02T03:04:05Z", NOW },
		{ "2026-01-02t03:04:05z", NOW },
		{ "2026-01-02 03:04:05+00:00", NOW },
		{ "2026-01-02T08:34:05+05:30", NOW },
		{ "2026-01-01T19:04:05-08:00", NOW },
		{ "2026-01-02T03:04:05.25Z", NOW + SECOND / 4 },
		{ "2026-01-02T03:04:05.1234567899Z", NOW + 123456789 },
		{ "2024-02-29T00:00:00Z", INT64_C(1709164800) * SECOND },
		{ "2016-12-31T23:59:60Z", INT64_C(1483228800) * SECOND },
		{ "2026-02-29T00:00:00Z", REFUSED },
		{ "2026-01-02T24:00:00Z", REFUSED },
		{ "2026-01-02T03:04:05", REFUSED }, // In which zone?
		{ "2026-01-02", REFUSED },
		{ "2026-01-02T03:04:05Z!", REFUSED },
		{ "1969-12-31T23:59:59Z", REFUSED },
		{ "9999-12-31T23:59:59Z", REFUSED },
		{ "yesterday", REFUSED },
		{ "1000000000000000", 1000000 * SECOND },
		{ "999999999999999", REFUSED }, // In which unit?
		{ "9223372036854775808", REFUSED },
	};
	check_cases(parse_time, cases, ARRAY_SIZE(cases));
}

TEST(printing)
{
	assert_string_equal(units_duration(0).text, "0s");
	assert_string_equal(units_duration(999).text, "999ns");
	assert_string_equal(units_duration(1500 * MILLISECOND).text, "1.5s");
	assert_string_equal(units_duration(-90 * MINUTE).text, "-1.5h");
	assert_string_equal(units_size(0).text, "0B");
	assert_string_equal(units_size(1023).text, "1023B");
	assert_string_equal(units_size(16 * MIB).text, "16MiB");
	assert_string_equal(units_time(NOW + 678999999).text, "2026-01-02T03:04:05.678Z");
	assert_string_equal(units_time(INT64_MIN).text, "1970-01-01T00:00:00.000Z");
	assert_string_equal(units_time(INT64_MAX).text, "2262-04-11T23:47:16.854Z");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(integers), cmocka_unit_test(reals), cmocka_unit_test(durations),
		cmocka_unit_test(sizes),    cmocka_unit_test(times), cmocka_unit_test(printing),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
