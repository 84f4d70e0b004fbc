#include "base/text.h"
#include "runtimes/python/codes.h"
#include "runtimes/python/lines.h"
#include "runtimes/python/recognize.h"
#include "runtimes/python/weave.h"
#include "unit.h"

#define STACK_BASE UINT64_C(0x7ffcffffff00) // Its low half wraps a few frames up.
#define FRAME_BYTES 0x60
#define MAX_FRAMES 16

struct text {
	const void *data;
	uint16_t size;
	uint8_t width, cut;
};

#define ASCII(literal) ((struct text){ literal, sizeof(literal) - 1, 1 })
#define WIDE(literal) \
	((struct text){ literal, sizeof(literal) - sizeof(*(literal)), sizeof(*(literal)) })

static struct buf describe(uint64_t id, const struct text parts[PYTHON_PARTS])
{
	struct python_code head = { id, 10, PYTHON_LINE_RANGES };
	struct buf section = { 0 };
	for (size_t i = 0; i < PYTHON_PARTS; i++)
		head.parts[i] = (struct python_part){ parts[i].size, parts[i].width, parts[i].cut };
	buf_append(&section, &head, sizeof(head));
	for (size_t i = 0; i < PYTHON_PARTS; i++) {
		buf_append(&section, parts[i].data, parts[i].size);
		buf_append(&section, (char[8]){ 0 }, -section.size % 8);
	}
	return section;
}

static bool add(struct python_codes *codes, uint64_t id, int64_t time,
		const struct text parts[PYTHON_PARTS])
{
	SCOPED(buf_deinit) struct buf section = describe(id, parts);
	return python_codes_add(codes, cursor_over(section.data, section.size), time);
}

static const char *name_of(struct python_codes *codes, uint64_t id, int64_t time)
{
	uint32_t name =
		python_codes_site(codes, &(struct python_frame){ id }, time)->frames[0].name;
	return name ? strtab_text(&codes->sites.texts, name) : "";
}

TEST(names_become_utf8_and_only_a_fitting_function_qualifies_one)
{
	const struct {
		struct text name, function;
		const char *expected;
	} cases[] = {
		{ ASCII("gr\xf6\xdf"), { 0 }, "größ" },
		{ WIDE(u"函数"), WIDE(U"𐐀.函数"), "𐐀.函数" },
		{ WIDE(u"\xdcc3\xdca9"), { 0 }, "é" },
		{ WIDE(U"a\xd800\x110000\0b"), { 0 }, "a\ufffd\ufffd\ufffdb" },
		{ { "end", 3, 1, true }, { 0 }, "…end" },
		{ ASCII("run"), ASCII("Job.run"), "Job.run" },
		{ ASCII("run"), ASCII("Job.rerun"), "run" },
		{ ASCII("wrapper"), ASCII("Job.run"), "wrapper" },
		{ { 0 }, ASCII("Job."), "" },
	};
	SCOPED(python_codes_deinit) struct python_codes codes = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct text parts[] = { cases[i].name, [PYTHON_FUNCTION_NAME] =
								     cases[i].function };
		assert_true(add(&codes, i, 0, parts));
		assert_string_equal(name_of(&codes, i, 0), cases[i].expected);
	}
}

TEST(a_description_that_is_cut_short_is_refused)
{
	SCOPED(python_codes_deinit) struct python_codes codes = { 0 };
	SCOPED(buf_deinit)
	struct buf section = describe(1, (struct text[PYTHON_PARTS]){ ASCII("f"), ASCII("a.py") });
	for (size_t size = 0; size < section.size; size++)
		assert_false(python_codes_add(&codes, cursor_over(section.data, size), 0));
	assert_false(add(&codes, 1, 0, (struct text[PYTHON_PARTS]){ { "abc", 3, 2 } }));
	assert_false(add(&codes, 1, 0, (struct text[PYTHON_PARTS]){ { "abc", 3, 0 } }));
	assert_string_equal(name_of(&codes, 1, 0), "");
}

TEST(a_name_that_was_lost_or_bare_gets_better_and_never_worse)
{
	SCOPED(python_codes_deinit) struct python_codes codes = { 0 };
	const struct text bare[PYTHON_PARTS] = { ASCII("run") };
	const struct text qualified[] = { ASCII("run"), [PYTHON_FUNCTION_NAME] = ASCII("Job.run") };
	assert_string_equal(name_of(&codes, 7, 0), "");
	add(&codes, 7, 1, bare);
	assert_string_equal(name_of(&codes, 7, 1), "run");
	add(&codes, 7, 2, qualified);
	add(&codes, 7, 3, bare);
	assert_string_equal(name_of(&codes, 7, 3), "Job.run");
}

TEST(code_is_kept_for_as_long_as_bpf_counts_on_it)
{
	SCOPED(python_codes_deinit) struct python_codes codes = { 0 };
	const struct text parts[PYTHON_PARTS] = { ASCII("f") };
	add(&codes, 1, 0, parts);
	add(&codes, 2, 2 * PYTHON_RESEND_TIME, parts);
	add(&codes, 3, 3 * PYTHON_RESEND_TIME, parts);
	python_codes_expire(&codes);
	assert_string_equal(name_of(&codes, 1, 0), "");
	assert_string_equal(name_of(&codes, 2, 0), "f");
}

TEST(a_flood_of_code_stays_in_the_budget_and_spares_what_is_in_use)
{
	SCOPED(python_codes_deinit) struct python_codes codes = { 0 };
	static const uint8_t table[PYTHON_MAX_LINES];
	const struct text parts[PYTHON_PARTS] = { ASCII("f"), [PYTHON_LINES] = {
								      table, sizeof(table), 1 } };
	for (int64_t i = 0; i < 3000; i++) {
		add(&codes, (uint64_t)i, i, parts);
		assert_string_equal(name_of(&codes, 0, i), "f");
		assert_true(codes.bytes < PYTHON_CODES_BUDGET + 2 * sizeof(table));
	}
	assert_string_equal(name_of(&codes, 1, 0), "");
}

TEST(a_line_beyond_a_cut_table_is_not_guessed)
{
	struct python_lines lines = { PYTHON_LNOTAB, 10, cursor_over("\0\1\4\2", 4) };
	assert_int_equal(python_line(lines, 4), 13);
	lines.cut = true;
	assert_int_equal(python_line(lines, 2), 11);
	assert_int_equal(python_line(lines, 4), 0);
}

TEST(only_a_release_that_publishes_what_is_expected_gets_a_layout)
{
	static const struct {
		uint32_t version, stated;
		uint64_t free_threaded, offset;
		enum python_refusal expected;
	} cases[] = {
		{ 0x030b02f0, 0, 0, 0, PYTHON_ACCEPTED },
		{ 0x030c00c1, 0, 0, 0, PYTHON_ACCEPTED },
		{ 0x030c00b4, 0, 0, 0, PYTHON_UNKNOWN_BUILD },
		{ 0x030d01f0, 0x030d01f0, 0, 65535, PYTHON_ACCEPTED },
		{ 0x030d01f0, 0x030d01f0, 0, 65536, PYTHON_UNKNOWN_BUILD },
		{ 0x030d01f0, 0x030d01f0, 1, 8, PYTHON_UNKNOWN_BUILD },
		{ 0x030d01f0, 0x030e01f0, 0, 8, PYTHON_UNKNOWN_BUILD },
		{ 0x040b00f0, 0, 0, 0, PYTHON_UNKNOWN_VERSION },
		{ 0, 0, 0, 0, PYTHON_UNKNOWN_VERSION },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint64_t published[PYTHON_PUBLISHED_BYTES / 8] = {
			0x7970677562656478, cases[i].stated, cases[i].free_threaded, 0, 0,
			cases[i].offset
		};
		struct python_instance instance = { .version = cases[i].version };
		python_choose_layout((const uint8_t *)published, &instance);
		assert_int_equal(instance.refusal, cases[i].expected);
		if (!instance.refusal && cases[i].stated)
			assert_int_equal(instance.route.interpreters, cases[i].offset);
	}
}

// Stacks are words, innermost first. Native frames are of the interpreter, except `c` and the
// trampoline `t`: E is the evaluator, e its unnamed cold part, g glue, w other work and u unnamed.
// A Python frame is a capital, with the position of the native frame that holds its anchor.
static const struct weave_case {
	const char *name;
	enum python_style style;
	unsigned flags;
	bool truncated, without_places;
	const char *native, *python, *expected;
} weave_cases[] = {
#define ANCHORED PYTHON_ENTRY_FRAMES
#define COUNTED PYTHON_FRAME_OBJECTS
	{ "a callback", ANCHORED, 0, false, false, "u E g c u w g E g u c", "A B1 C7",
	  "u A B c w C u c" },
	{ "a cold part", ANCHORED, 0, false, false, "e c E c", "A0 B2", "A c B c" },
	{ "an evaluator that is starting", ANCHORED, 0, false, false, "E g c E c", "A3", "c A c" },
	{ "inner frames lost", ANCHORED, PYTHON_LACKS_INNER, false, false, "w E c E c", "A3",
	  "w E c A c" },
	{ "stale links", ANCHORED, 0, false, false, "E c E c", "A9", "E c E c" },
	{ "outer frames lost", ANCHORED, PYTHON_LACKS_OUTER, false, false, "E c E c E c", "A0 B",
	  "A c B ..." },
	{ "a cut native stack", ANCHORED, 0, true, false, "E c u", "A0 B5 C9", "A c B C ..." },
	{ "cut at an evaluator", ANCHORED, 0, true, false, "E c E", "A0 B2 C9", "A c B C ..." },
	{ "stuck before any", ANCHORED, 0, true, false, "c", "A B4", "c A B ..." },
	{ "frame pointers alone", ANCHORED, 0, false, true, "E c E c", "A B0 C2", "A B c C c" },
	{ "a greenlet's parent", ANCHORED, 0, false, false, "E c E c", "A0", "A c E c" },
	{ "trampolines", ANCHORED, 0, false, false, "E t c E t c", "A0 B3", "A c B c" },
	{ "counted", COUNTED, 0, false, false, "w E c E c", "A B", "w A c B c" },
	{ "counted, starting", COUNTED, 0, false, false, "E c E c E c", "A B", "c A c B c" },
	{ "counted, a greenlet", COUNTED, 0, false, false, "w w E c E c", "A", "w w A c E c" },
	{ "counted, a cold part", COUNTED, 0, false, false, "u e c E c", "A B", "u A c B c" },
	{ "counted, only cold", COUNTED, 0, false, false, "e c e c", "A0 B2", "A c B c" },
	{ "counted, one not found", COUNTED, 0, false, false, "u g E c", "A B", "u A B c" },
	{ "counted, cut", COUNTED, 0, true, false, "E c", "A B C", "A c B C ..." },
};

static struct resolved make_frame(struct sites *sites, const char *name, enum frame_kind kind)
{
	struct site *site = sites_add(sites, sites->by_offset.count, 0, NULL);
	site->frames[0].name = sites_text(sites, name);
	return (struct resolved){ sites, site, kind };
}

static const char *native_name(char letter)
{
	return letter == 'E'   ? "_PyEval_EvalFrameDefault.cold"
	       : letter == 'g' ? "_PyFunction_Vectorcall"
	       : letter == 'w' ? "w"
	       : letter == 'c' ? "c"
			       : "";
}

static void check_weave(const struct weave_case *c)
{
	SCOPED(sites_deinit) struct sites interpreter = { 0 }, other = { 0 };
	SCOPED(weaver_deinit) struct weaver weaver = { 0 };
	struct resolved frames[MAX_FRAMES];
	struct unwind_position places[MAX_FRAMES] = { { STACK_BASE } };
	struct runtime_stack stack = { frames, strlen(c->native) / 2 + 1, MAX_FRAMES, c->truncated,
				       .places = c->without_places ? NULL : places };
	for (size_t i = 0; i + 1 < MAX_FRAMES; i++) {
		char letter = (char)(i < stack.count ? c->native[2 * i] : 'c');
		frames[i] = make_frame(strchr("ct", letter) ? &other : &interpreter,
				       native_name(letter),
				       letter == 't' ? FRAME_PYTHON : FRAME_NATIVE);
		places[i + 1].sp =
			places[i].sp + (strchr("Ee", letter) ? 2 : 1) * (uint64_t)FRAME_BYTES;
	}
	for (const char *at = c->python; *at; at++)
		if (*at >= 'A')
			vec_push(&weaver.frames,
				 (struct weave_frame){
					 make_frame(&other, (char[]){ *at, 0 }, FRAME_PYTHON),
					 at[1] >= '0' ? (uint32_t)places[at[1] - '0'].sp + 8 : 0 });
	weave(&weaver, &(struct python_stack){ .style = c->style, .flags = c->flags }, &stack);

	SCOPED(buf_deinit) struct buf woven = { 0 };
	for (size_t i = 0; i < stack.count; i++) {
		uint32_t id = frames[i].site->frames[0].name;
		const char *name = id ? strtab_text(&frames[i].sites->texts, id) : "u";
		buf_printf(&woven, "%s%s", i ? " " : "",
			   text_starts_with(name, "_PyEval") ? "E" : name);
	}
	buf_puts(&woven, stack.truncated ? " ..." : "");
	if (strcmp(buf_text(&woven), c->expected) != 0)
		fail_msg("%s: \"%s\", not \"%s\"", c->name, buf_text(&woven), c->expected);
}

TEST(python_frames_take_the_place_of_their_evaluators)
{
	for (size_t i = 0; i < ARRAY_SIZE(weave_cases); i++)
		check_weave(&weave_cases[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_become_utf8_and_only_a_fitting_function_qualifies_one),
		cmocka_unit_test(a_description_that_is_cut_short_is_refused),
		cmocka_unit_test(a_name_that_was_lost_or_bare_gets_better_and_never_worse),
		cmocka_unit_test(code_is_kept_for_as_long_as_bpf_counts_on_it),
		cmocka_unit_test(a_flood_of_code_stays_in_the_budget_and_spares_what_is_in_use),
		cmocka_unit_test(only_a_release_that_publishes_what_is_expected_gets_a_layout),
		cmocka_unit_test(python_frames_take_the_place_of_their_evaluators),
		cmocka_unit_test(a_line_beyond_a_cut_table_is_not_guessed),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
