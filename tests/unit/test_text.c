#include <jansson.h>

#include "base/text.h"
#include "dice.h"
#include "unit.h"

#define BYTES(text) text, sizeof(text) - 1

struct text_case {
	const char *name, *data;
	size_t size;
	const char *result;
};

TEST(cleaning)
{
	static const struct text_case cases[] = {
		{ "empty", BYTES(""), "" },
		{ "each length of sequence", BYTES("a\u00e9\u4e16\U0001f525"),
		  "a\u00e9\u4e16\U0001f525" },
		{ "the last code point", BYTES("\xf4\x8f\xbf\xbf"), "\xf4\x8f\xbf\xbf" },
		{ "controls", BYTES("a\n\t\0\x7f\033z"), "a     z" },
		{ "the 8-bit escape", BYTES("a\xc2\x9bz"), "a z" },
		{ "a line separator", BYTES("a\u2028z"), "a z" },
		{ "Latin-1", BYTES("d\xe9j\xe0 vu"), "d\ufffdj\ufffd vu" },
		{ "cut by the kernel", BYTES("ab\xe4\xb8"), "ab" },
		{ "nothing but a cut sequence", BYTES("\xe4"), "\ufffd" },
		{ "overlong", BYTES("\xe0\x80\xaf"), "\ufffd\ufffd\ufffd" },
		{ "a surrogate", BYTES("\xed\xa0\x80"), "\ufffd\ufffd\ufffd" },
		{ "past the last code point", BYTES("\xf4\x90\x80\x80"),
		  "\ufffd\ufffd\ufffd\ufffd" },
	};
	for (const struct text_case *c = cases; c < cases + ARRAY_SIZE(cases); c++) {
		SCOPED(buf_deinit) struct buf out = { 0 };
		text_append_clean(&out, c->data, c->size);
		bool unchanged =
			out.size == c->size && memcmp(c->data, buf_text(&out), c->size) == 0;
		if (strcmp(buf_text(&out), c->result) != 0 ||
		    text_is_clean(c->data, c->size) != unchanged)
			fail_msg("%s: got \"%s\"", c->name, buf_text(&out));
	}
}

TEST(any_bytes_become_clean_text_and_json_that_a_script_element_can_hold)
{
	static const char bytes[] = "a\"\\</\n\x01\x7f\x80\xa0\xa8\xbf\xc2\xe2\xed\xf0\x9f\xff";
	for (uint64_t seed = 0; seed < 3000; seed++) {
		struct dice dice = { seed };
		char text[9] = { 0 };
		for (size_t i = 0; i < 8; i++)
			text[i] = dice_pick(&dice, bytes);
		SCOPED(buf_deinit) struct buf clean = { 0 };
		SCOPED(buf_deinit) struct buf json = { 0 };
		text_append_clean(&clean, text, strlen(text));
		text_append_json(&json, text);
		json_auto_t *parsed = json_loads(buf_text(&json), JSON_DECODE_ANY, NULL);
		json_auto_t *valid = json_string(text); // NULL unless it is UTF-8.
		if (!text_is_clean(buf_text(&clean), clean.size) || !json_is_string(parsed) ||
		    strchr(buf_text(&json), '<') || (valid && !json_equal(valid, parsed)))
			fail_msg("seed %d: %s", (int)seed, buf_text(&json));
	}
}

TEST(files_as_editors_save_them)
{
	static const struct text_case cases[] = {
		{ "empty", BYTES(""), "" },
		{ "one byte", BYTES("a"), "a" },
		{ "every line end", BYTES("a\r\nb\rc\n\r\r\nd\r"), "a\nb\nc\n\n\nd\n" },
		{ "BOM", BYTES(TEXT_BOM "z\n"), "z\n" },
		{ "only a BOM", BYTES("\xff\xfe"), "" },
		{ "UTF-16LE", BYTES("\xff\xfez\0\xe9\0\r\0\n\0"), "z\u00e9\n" },
		{ "UTF-16BE", BYTES("\xfe\xff\0z\x4e\x16"), "z\u4e16" },
		{ "UTF-16LE without a BOM", BYTES("y\0z\0"), "yz" },
		{ "UTF-16BE without a BOM", BYTES("\0y\0z"), "yz" },
		{ "a surrogate pair", BYTES("\xff\xfe\x3d\xd8\x25\xdd"), "\U0001f525" },
		{ "half a pair", BYTES("\xff\xfe\x3d\xd8z\0"), "\ufffdz" },
		{ "half a unit", BYTES("\xff\xfey\0z"), "y" },
		{ "other bytes", BYTES("d\xe9j\xe0"), "d\xe9j\xe0" },
	};
	for (const struct text_case *c = cases; c < cases + ARRAY_SIZE(cases); c++) {
		SCOPED(buf_deinit) struct buf out = { 0 };
		buf_puts(&out, "\r"); // What is there already must stay.
		text_append_decoded(&out, (const uint8_t *)c->data, c->size);
		if (*buf_text(&out) != '\r' || strcmp(buf_text(&out) + 1, c->result) != 0)
			fail_msg("%s: got \"%s\"", c->name, buf_text(&out));
	}
}

TEST(small_helpers)
{
	char padded[] = " \t a b\r\n", blank[] = "  ", copy[4];
	assert_string_equal(text_trim(padded), "a b");
	assert_string_equal(text_trim(blank), "");
	text_copy(copy, sizeof(copy), "abcd");
	assert_string_equal(copy, "abc");
	assert_true(text_starts_with("ab", "ab") && !text_starts_with("ab", "abc"));
	assert_true(text_ends_with("ab", "b") && !text_ends_with("ab", "cab"));
	SCOPED(buf_deinit) struct buf hex = { 0 };
	text_append_hex(&hex, (const uint8_t[]){ 0, 0xaf }, 2);
	assert_string_equal(buf_text(&hex), "00af");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cleaning),
		cmocka_unit_test(
			any_bytes_become_clean_text_and_json_that_a_script_element_can_hold),
		cmocka_unit_test(files_as_editors_save_them),
		cmocka_unit_test(small_helpers),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
