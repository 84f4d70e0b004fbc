// Flags, variables and config files.
#include "tests/unit/unit.h"

#include <sys/mman.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/options.h"

#define BYTES(literal) literal, sizeof(literal) - 1

struct input {
	const char *name;
	const char *file;
	size_t file_size;
	const char *flags[4];
	const char *variable, *value;
	const char *expected; // The settings, or after "!" a part of the message.
};

static int memory_file(const char *data, size_t size)
{
	int fd = memfd_create("test", 0);
	require(fd >= 0 && file_write_fd(fd, data, size, &(struct error){ 0 }));
	return fd;
}

static void parse(const struct input *in, struct buf *out)
{
	const char *text = "-";
	int64_t wait = SECOND;
	bool on = false;
	text_list items = { 0 };
	const struct option_spec table[] = {
		{ "some-text", OPTION_TEXT, &text, "DIR", .letter = 't' },
		{ "wait", OPTION_DURATION, &wait, .min = SECOND, .max = MINUTE },
		{ "on", OPTION_SWITCH, &on },
		{ "item", OPTION_LIST, &items },
		{ NULL },
	};
	SCOPED(fd_release) int file = memory_file(in->file, in->file_size);
	SCOPED(mem_release) char *config = mem_printf("--config=/proc/self/fd/%d", file);
	char *argv[8] = { "program", config };
	int argc = 2, status;
	for (size_t i = 0; i < ARRAY_SIZE(in->flags) && in->flags[i]; i++)
		argv[argc++] = (char *)in->flags[i];
	if (in->variable)
		setenv(in->variable, in->value, 1);

	SCOPED(fd_release) int errors = memory_file("", 0);
	SCOPED(fd_release) int saved = dup(STDERR_FILENO);
	dup2(errors, STDERR_FILENO);
	SCOPED(options_deinit) struct options options = { "", { table }, .daemon = true };
	bool ok = options_parse(&options, argc, argv, &status);
	dup2(saved, STDERR_FILENO);
	if (in->variable)
		unsetenv(in->variable);
	if (!ok) {
		assert_int_equal(status, EXIT_USAGE);
		lseek(errors, 0, SEEK_SET);
		require(file_read_fd(errors, MIB, out, &(struct error){ 0 }));
		return;
	}
	buf_printf(out, "%s %d %d", text, (int)(wait / SECOND), on);
	vec_each(item, &items)
		buf_printf(out, " [%s]", *item);
	vec_each(name, &options.ignored_variables)
		buf_printf(out, " ?%s", *name);
	vec_each(name, &options.replaced_lists)
		buf_printf(out, " replaced %s", *name);
}

static void check(const struct input *cases, size_t count)
{
	for (const struct input *in = cases; in < cases + count; in++) {
		SCOPED(buf_deinit) struct buf out = { 0 };
		parse(in, &out);
		const char *got = buf_text(&out);
		if (*in->expected == '!' ? !strstr(got, in->expected + 1)
					 : strcmp(got, in->expected) != 0)
			fail_msg("%s: got \"%s\"", in->name, got);
	}
}

TEST(flags_take_the_usual_forms)
{
	static const struct input cases[] = {
		{ "defaults", .expected = "- 1 0" },
		{ "apart", .flags = { "--wait", "1m", "--on" }, .expected = "- 60 1" },
		{ "joined", .flags = { "--some-text=a=b", "--on=no" }, .expected = "a=b 1 0" },
		{ "letters, the last wins", .flags = { "-ta", "-t", "b" }, .expected = "b 1 0" },
		{ "a list", .flags = { "--item=a", "--item=b" }, .expected = "- 1 0 [a] [b]" },
		{ "unknown", .flags = { "--wai=1s" }, .expected = "!unknown flag --wai " },
		{ "no value", .flags = { "--wait" }, .expected = "!--wait needs a value" },
		{ "a flag for a value", .flags = { "-t", "--on" },
		  .expected = "!-t needs a value" },
		{ "a value with dashes", .flags = { "-t", "--x" }, .expected = "--x 1 0" },
		{ "empty", .flags = { "--some-text=" }, .expected = "!the value is empty" },
		{ "too low", .flags = { "--wait=999ms" }, .expected = "!below the minimum of 1s" },
		{ "too high", .flags = { "--wait=61s" }, .expected = "!above the maximum of 1m" },
		{ "an operand", .flags = { "x" }, .expected = "!unexpected argument \"x\"" },
	};
	check(cases, ARRAY_SIZE(cases));
}

TEST(a_flag_wins_over_a_variable_and_that_over_the_file)
{
	static const struct input cases[] = {
		{ "all three", BYTES("wait=2s"), { "--wait=4s" }, "PERFSNAP_WAIT", "3s", "- 4 0" },
		{ "two", BYTES("wait=2s"), { 0 }, "PERFSNAP_WAIT", " 3s\r\n", "- 3 0" },
		{ "an empty variable", BYTES("wait=2s"), { 0 }, "PERFSNAP_WAIT", "", "- 2 0" },
		{ "lists do not mix",
		  BYTES("item=a\nitem=z"),
		  { 0 },
		  "PERFSNAP_ITEM",
		  "b\nc",
		  "- 1 0 [b] [c] replaced item" },
		{ "unknown", BYTES(""), { 0 }, "PERFSNAP_PORT", "1", "- 1 0 ?PERFSNAP_PORT" },
		{ "bad", BYTES(""), { 0 }, "PERFSNAP_ON", "maybe", "!PERFSNAP_ON: \"maybe\"" },
	};
	check(cases, ARRAY_SIZE(cases));
}

TEST(files_are_read_however_they_were_saved)
{
	static const struct input cases[] = {
		{ "BOM and CRLF", BYTES("\xef\xbb\xbfwait = 2s\r\non\r\n"), .expected = "- 2 1" },
		{ "CR", BYTES("wait = 2s\ron = yes\r"), .expected = "- 2 1" },
		{ "no-break spaces", BYTES("wait\u00a0=\u00a02s"), .expected = "- 2 0" },
		{ "UTF-16", BYTES("\xff\xfeo\0n\0\r\0\n\0"), .expected = "- 1 1" },
		{ "YAML", BYTES("---\n# note\nsome_text: a b # why\n"), .expected = "a b 1 0" },
		{ "flags", BYTES("  --wait 2s\n; note\n--on\n"), .expected = "- 2 1" },
		{ "variables", BYTES("export PERFSNAP_WAIT=2s\nPERFSNAP_ON=1"),
		  .expected = "- 2 1" },
		{ "quotes", BYTES("item=\"a # \\\"b\\\"\" # c\nitem='\\'\nitem=\u201cd\u201d"),
		  .expected = "- 1 0 [a # \"b\"] [\\] [d]" },
		{ "a selector", BYTES("item = {a=\"b #c\"} # d"),
		  .expected = "- 1 0 [{a=\"b #c\"}]" },
		{ "a # inside a word", BYTES("SOME_TEXT=a#b"), .expected = "a#b 1 0" },
		{ "home", BYTES("some-text = ~/a"), { 0 }, "HOME", "/h", "/h/a 1 0" },
		{ "not home",
		  BYTES("some-text = ~a\nitem = ~"),
		  { 0 },
		  "HOME",
		  "/h",
		  "~a 1 0 [~]" },
		{ "an unknown key", BYTES("\nwhat = 1"), .expected = "!:2: unknown key \"what\"" },
		{ "a bad value", BYTES("wait = soon"), .expected = "!:1: wait: " },
		{ "an open quote", BYTES("item = \"a"), .expected = "!the quote is not closed" },
		{ "more after a quote", BYTES("item = 'a' b"), .expected = "!after the quote" },
		{ "a file in a file", BYTES("config = x"), .expected = "!unknown key \"config\"" },
		{ "binary", BYTES("\177ELF\2\1\1\0\0\0\0"), .expected = "!is not a text file" },
	};
	check(cases, ARRAY_SIZE(cases));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(flags_take_the_usual_forms),
		cmocka_unit_test(a_flag_wins_over_a_variable_and_that_over_the_file),
		cmocka_unit_test(files_are_read_however_they_were_saved),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
