#include "net/token.h"
#include "temp_folder.h"
#include "unit.h"

#define BYTES(text) text, sizeof(text) - 1

TEST(files_as_people_save_them)
{
	static const struct {
		const char *name, *data;
		size_t size;
		const char *token; // NULL if it is refused.
	} cases[] = {
		{ "bare", BYTES("s3cret"), "s3cret" },
		{ "final newline", BYTES("s3cret\n"), "s3cret" },
		{ "CRLF and blank lines", BYTES("\r\n s3cret \r\n\r\n"), "s3cret" },
		{ "BOM", BYTES("\xef\xbb\xbfs3cret\n"), "s3cret" },
		{ "UTF-16", BYTES("\xff\xfes\0003\0\r\0\n\0"), "s3" },
		{ "double quotes", BYTES("\"s3cret\"\n"), "s3cret" },
		{ "single quotes", BYTES("'s3cret'"), "s3cret" },
		{ "one quote", BYTES("\"s3cret"), "\"s3cret" },
		{ "empty", BYTES(""), NULL },
		{ "empty quotes", BYTES("\"\"\n"), NULL },
		{ "a second header", BYTES("s3cret\r\nX-Admin: 1\r\n"), NULL },
		{ "a bare CR", BYTES("s3cret\rX-Admin: 1"), NULL },
		{ "a NUL", BYTES("s3cret\0tail"), NULL },
		{ "not ASCII", BYTES("s3cret\xc3\xa9"), NULL },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct error err;
		char *token = token_parse((const uint8_t *)cases[i].data, cases[i].size, &err);
		if (cases[i].token ? !token || strcmp(token, cases[i].token) != 0
				   : token || strstr(err.text, "s3cret"))
			fail_msg("%s: got %s", cases[i].name, token ? token : err.text);
		free(token);
	}
}

TEST(both_sides_of_the_size_limit)
{
	static uint8_t text[TOKEN_MAX_BYTES + 1];
	memset(text, 'x', sizeof(text));
	struct error err;
	SCOPED(mem_release) char *longest = token_parse(text, TOKEN_MAX_BYTES, &err);
	assert_non_null(longest);
	assert_null(token_parse(text, sizeof(text), &err));
}

TEST(accepts_only_the_whole_token)
{
	temp_folder_write("token", "abc\n");
	struct token *token = token_create("token", &(struct error){ 0 });
	require(token);
	assert_true(token_equals(token, "abc"));
	const char *wrong[] = { NULL, "", "ab", "abd", "abcabc" };
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		assert_false(token_equals(token, wrong[i]));
	token_destroy(token);
}

TEST(follows_its_file_and_keeps_the_last_good_token)
{
	struct error err;
	assert_null(token_create("absent", &err));
	assert_contains(err.text, "absent: No such file");
	temp_folder_write("token", "one");
	struct token *token = token_create("token", &err);
	require(token);
	temp_folder_write("token", "");
	assert_true(token_equals(token, "one"));
	assert_false(token_equals(token, ""));
	temp_folder_write("token", "two");
	assert_false(token_equals(token, "one"));
	unlink("token");
	assert_true(token_equals(token, "two"));
	token_destroy(token);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(files_as_people_save_them),
		cmocka_unit_test(both_sides_of_the_size_limit),
		cmocka_unit_test(accepts_only_the_whole_token),
		cmocka_unit_test(follows_its_file_and_keeps_the_last_good_token),
	};
	return cmocka_run_group_tests(tests, temp_folder_enter, temp_folder_leave);
}
