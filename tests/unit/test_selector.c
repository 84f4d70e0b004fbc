#include "profile/selector.h"
#include "sketch.h"
#include "unit.h"

static const char *look_up(__attribute__((unused)) void *context, const char *key)
{
	static const char *const labels[][2] = {
		{ "process", "nginx" },
		{ "namespace", "prod-eu" },
		{ "app.kubernetes.io/name", "shop" },
		{ "odd", "a\"b\\c,d} \u00e9" },
		{ "long", "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(labels); i++)
		if (strcmp(labels[i][0], key) == 0)
			return labels[i][1];
	return NULL;
}

static enum selector_verdict verdict_of(const char *text, bool skip_absent)
{
	struct error err;
	SCOPED(selector_release) struct selector *selector = selector_create(text, &err);
	if (!selector)
		fail_msg("%s: %s", text, err.text);
	return selector_test(selector, look_up, NULL, skip_absent);
}

TEST(matching)
{
	static const struct {
		const char *name, *text;
		bool matches;
	} cases[] = {
		{ "empty", "", true },
		{ "empty braces", " { } ", true },
		{ "equal", "{process=\"nginx\"}", true },
		{ "a prefix is not equal", "{process=\"ngin\"}", false },
		{ "case counts", "{process=\"Nginx\"}", false },
		{ "not equal", "{process!=\"nginx\"}", false },
		{ "every term must hold", "{process=\"nginx\",namespace=\"dev\"}", false },
		{ "one key twice", "{process=~\"n.*\",process!=\"node\"}", true },
		{ "anchored at the start", "{namespace=~\"eu\"}", false },
		{ "anchored at the end", "{namespace=~\"prod\"}", false },
		{ "anchors hold every alternative", "{namespace=~\"prod|eu\"}", false },
		{ "a longer alternative is tried", "{namespace=~\"prod|prod-eu\"}", true },
		{ "negated expression", "{namespace!~\"dev.*\"}", true },
		{ "flags in an expression", "{process=~\"(?i)NGINX\"}", true },
		{ "a dot takes a whole character", "{odd=~\".* .\"}", true },
		{ "absent is empty", "{pod=\"\"}", true },
		{ "absent is not something", "{pod!=\"a\"}", true },
		{ "absent matches .*", "{pod=~\".*\"}", true },
		{ "absent does not match .+", "{pod=~\".+\"}", false },
		{ "spaces and a final comma", "{ process = \"nginx\" ,\n}", true },
		{ "no braces", "process='nginx'", true },
		{ "quotes taken by a shell", "{process=nginx,namespace=~prod.*}", true },
		{ "a key with dots and a slash", "{app.kubernetes.io/name=\"shop\"}", true },
		{ "a quoted key", "{\"app.kubernetes.io/name\"=\"shop\"}", true },
		{ "escapes", "{odd=\"a\\\"b\\\\c,d}\\x20\\u00e9\"}", true },
		{ "octal and long escapes", "{process=\"\\156gin\\U00000078\"}", true },
		{ "a raw string", "{odd=`a\"b\\c,d} \u00e9`}", true },
		{ "a class with two backslashes", "{process=~\"\\\\w+\"}", true },
		{ "a class with one", "{process=~\"\\w+\"}", true },
		{ "a value is not an expression", "{process=\".*\"}", false },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		if (verdict_of(cases[i].text, false) !=
		    (cases[i].matches ? SELECTOR_YES : SELECTOR_NO))
			fail_msg("%s", cases[i].name);
	assert_true(selector_matches(NULL, look_up, NULL));
}

TEST(mistakes_are_named)
{
	static const struct {
		const char *text, *message;
	} cases[] = {
		{ "nginx", "expected =, !=, =~ or !~ at the end" },
		{ "{process=\"nginx\"", "expected a comma or } at the end" },
		{ "{process=\"nginx}", "the quote of `\"nginx}` is not closed" },
		{ "{process=\"nginx\\", "is not closed" },
		{ "{process==\"nginx\"}", "expected a value in quotes before `=\"nginx\"}`" },
		{ "{process=}", "expected a value in quotes" },
		{ "{process=web server}", "expected a comma or } before `server}`" },
		{ "{=\"nginx\"}", "expected a label's name" },
		{ "{a=\"1\",,b=\"2\"}", "expected a label's name" },
		{ "{a=\"1\"} or {b=\"2\"}", "expected the end before `or" },
		{ "a=\"1\"}", "expected a comma before `}`" },
		{ "{process=\u201cnginx\u201d}", "expected a straight quote" },
		{ "{process=\"a\\x00b\"}", "cannot hold a NUL" },
		{ "{process=~\"(\"}",
		  "the regular expression for process: missing closing parenthesis" },
		{ "{process=~\"*\"}", "the regular expression for process" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct error err;
		if (selector_create(cases[i].text, &err))
			fail_msg("took %s", cases[i].text);
		assert_contains(err.text, cases[i].message);
	}
}

TEST(both_sides_of_the_limits)
{
	struct error err;
	SCOPED(buf_deinit) struct buf text = { 0 };
	for (int i = 0; i < SELECTOR_MAX_TERMS; i++)
		buf_puts(&text, "a!=b,");
	assert_int_equal(verdict_of(buf_text(&text), false), SELECTOR_YES);
	buf_puts(&text, "a!=b");
	assert_null(selector_create(buf_text(&text), &err));
	assert_contains(err.text, "limit of 64 terms");

	text.size = 0;
	buf_printf(&text, "%*s", SELECTOR_MAX_BYTES, "a!=b");
	assert_int_equal(verdict_of(buf_text(&text), false), SELECTOR_YES);
	buf_puts(&text, "b");
	assert_null(selector_create(buf_text(&text), &err));
	assert_contains(err.text, "limit of 8192 bytes");
}

TEST(an_expression_that_would_take_for_ever_is_neither_yes_nor_no)
{
	assert_int_equal(verdict_of("{long=~\"(a|aa)+\"}", false), SELECTOR_TOO_COSTLY);
	assert_int_equal(verdict_of("{long!~\"(a|aa)+\"}", false), SELECTOR_TOO_COSTLY);
}

TEST(absent_labels_can_be_passed_over)
{
	assert_int_equal(verdict_of("{pod=\"a\",process=\"nginx\"}", true), SELECTOR_YES);
	assert_int_equal(verdict_of("{pod=\"a\",process=\"node\"}", true), SELECTOR_NO);
}

TEST(the_nearest_label_wins)
{
	static const char *const cases[][2] = {
		{ "process", "nginx" },	  { "pid", "7" },    { "thread", "worker" },
		{ "tid", "-2147483648" }, { "a", "sample" }, { "b", "process" },
		{ "c", "profile" },
	};
	SCOPED(profile_release) struct profile *p = profile_create();
	p->labels = sketch_labels(p, "a=profile,b=profile,c=profile");
	struct profile_process process = { 7, 1, profile_string(p, "nginx"),
					   sketch_labels(p, "a=process,b=process,pid=9") };
	uint32_t thread =
		profile_thread(p, (struct profile_thread){ profile_process(p, process), INT32_MIN,
							   profile_string(p, "worker") });
	uint32_t own = sketch_labels(p, "a=sample");
	char scratch[16];
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_string_equal(selector_sample_label(p, thread, own, cases[i][0], scratch),
				    cases[i][1]);
	assert_null(selector_sample_label(p, thread, own, "d", scratch));
	assert_null(selector_sample_label(p, 0, 0, "pid", scratch));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(matching),
		cmocka_unit_test(mistakes_are_named),
		cmocka_unit_test(both_sides_of_the_limits),
		cmocka_unit_test(an_expression_that_would_take_for_ever_is_neither_yes_nor_no),
		cmocka_unit_test(absent_labels_can_be_passed_over),
		cmocka_unit_test(the_nearest_label_wins),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
