// Folded text, gzip and snapshots as inputs: awkward, damaged and too large.

#include "base/file.h"
#include "base/text.h"
#include "profile/gzip.h"
#include "profile/input.h"
#include "profile/readers.h"
#include "sketch.h"
#include "unit.h"

#define BYTES(text) text, sizeof(text) - 1
#define VERSION_1 "tests/data/snapshot-version-1/"

// The input as folded text, then a line for each notice, and one for the error.
static char *reading_of(const void *data, size_t size, size_t memory, struct output_options options)
{
	struct error err;
	struct buf out = { 0 };
	SCOPED(profile_release) struct profile *profile = NULL;
	bool whole = input_decode(data, size, memory, &profile, &(const char *){ 0 }, &err);
	if (profile) {
		SCOPED(mem_release) char *folded = sketch_write(profile, "folded", options);
		buf_puts(&out, folded);
		vec_each(notice, &profile->notices)
			buf_printf(&out, "note: %s\n", profile_text(profile, *notice));
	}
	if (!whole)
		buf_printf(&out, "error: %s", err.text);
	return buf_text(&out);
}

#define TWO_COLUMNS \
	"note: every line ends in two numbers, which were read as counts before and after\n"
#define NO_COUNT "does not end in a space and a count, such as 12 or 1.5: "
#define NO_FORMAT "error: not perf.data, a snapshot, pprof or folded text"
#define COL_HEADER(version)                                           \
	"# {\"application_metadata_enabled\": true, \"start_time\": " \
	"\"2026-01-02T03:04:05.000006\", "                            \
	"\"metadata\": {\"hostname\": \"h1\", \"run_arguments\": "    \
	"{\"profile_api_version\": " version "}}}\n"

TEST(folded_text_as_tools_and_editors_write_it)
{
	static const struct {
		const char *name, *data;
		size_t size;
		const char *reading;
		struct output_options options;
	} cases[] = {
		{ "repeats add up", BYTES("a;b 1\na 2\na;b 3"), "a 2\na;b 4\n" },
		{ "comments, blanks and CRLF", BYTES("# note 1\r\n\r\n \t\r\n  a;b\t2 \r\n"),
		  "a;b 2\n" },
		{ "joined files with BOMs", BYTES(TEXT_BOM "z 1\n" TEXT_BOM "z 2\n"), "z 3\n" },
		{ "UTF-16", BYTES("\xff\xfez\0;\0\xe9\0 \0007\0\r\0\n\0"), "z;\u00e9 7\n" },
		{ "UTF-16 without a BOM", BYTES("\0z\0 \0007\0\n"), "z 7\n" },
		{ "Latin-1", BYTES("d\xe9j\xe0;z 1\n"),
		  "d\ufffdj;z 1\nnote: bytes that are not UTF-8 were replaced in names\n" },
		{ "spaces and numbers in names", BYTES("my app;job 7 1\nmy app;f(a, b) 2\n"),
		  "my app;f(a, b) 2\nmy app;job 7 1\n" },
		{ "empty frames", BYTES("a;;b; 1\n"), "a;b 1\n" },
		{ "no stack", BYTES(" 5\n"), "[unknown];[unknown] 5\n" },
		{ "zero, signs and exponents", BYTES("a 0\nb -2\nc +3\nd 1e3\ne 4.0\n"),
		  "b -2\nc 3\nd 1000\ne 4\n" },
		{ "more digits than a double holds", BYTES("a 4000000000000000001\n"),
		  "a 4000000000000000001\n" },
		{ "fractions", BYTES("a 0.25\nb 0.25\nc 0.25\nd 1.25\n"),
		  "b 1\nd 1\nnote: fractional counts were rounded, keeping their total\n" },
		{ "a difference", BYTES("a;b 1 2\na;c 3 0\n"), "a;b 2\n" TWO_COLUMNS },
		{ "its first column",
		  BYTES("a;b 1 2\na;c 3 0\n"),
		  "a;b 1\na;c 3\n" TWO_COLUMNS,
		  { "before" } },
		{ "gProfiler",
		  BYTES(COL_HEADER("null") "0;web;java;run_[j] 2\n1;;sh;read_[k] 3\n"),
		  "host=h1;container=[none];sh;read_[k] 3\nhost=h1;container=web;java;run_[j] 2\n",
		  { .group_by = "host,container" } },
		{ "gProfiler without containers", BYTES(COL_HEADER("\"v1\"") "0;java;run 2\n"),
		  "java;run 2\n" },
		{ "a comment that is not quite JSON", BYTES("# {draft\n0;a 2\n"), "0;a 2\n" },
		{ "a cut line", BYTES("a 1\na;b"), "a 1\nerror: line 2 " NO_COUNT "\"a;b\"" },
		{ "separators in counts", BYTES("a 1\nb 2\nc 1,234\nd 1,5\n"),
		  "a 1\nb 2\nerror: 2 lines were left out: line 3 " NO_COUNT "\"c 1,234\"" },
		{ "too large a total", BYTES("a 1\nb 1e19\n"),
		  "a 1\nerror: line 2 takes the total past 2^62: \"b 1e19\"" },
		{ "zeros after a crash", BYTES("ab 1\nb 2\0\0\0\0"),
		  "ab 1\nerror: offset 8: the text turns into binary data" },
		{ "prose", BYTES("Dear all,\nsee page 2\nThanks\n"),
		  NO_FORMAT ": line 1 " NO_COUNT "\"Dear all,\"" },
		{ "a program", BYTES("\177ELF\2\1\1\0\0\0\0"), NO_FORMAT },
		{ "nothing", BYTES(""), "error: it is empty" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		sketch_expect(cases[i].name,
			      reading_of(cases[i].data, cases[i].size, INPUT_MAX_MEMORY,
					 cases[i].options),
			      cases[i].reading);
}

TEST(a_stack_that_is_too_deep_keeps_its_root_and_its_leaves)
{
	static const int depths[] = { PROFILE_MAX_DEPTH, PROFILE_MAX_DEPTH + 1,
				      10 * PROFILE_MAX_DEPTH };
	for (size_t i = 0; i < ARRAY_SIZE(depths); i++) {
		SCOPED(buf_deinit) struct buf text = { 0 };
		SCOPED(buf_deinit) struct buf expected = { 0 };
		buf_puts(&text, "root");
		buf_puts(&expected, i ? "root;[truncated]" : "root");
		for (int left = depths[i] - 1; left; left--) {
			buf_printf(&text, ";f%d", left);
			if (!i || left < PROFILE_MAX_DEPTH - 1)
				buf_printf(&expected, ";f%d", left);
		}
		buf_puts(&text, " 3\n");
		buf_puts(&expected, " 3\n");
		sketch_expect("deep",
			      reading_of(text.data, text.size, INPUT_MAX_MEMORY,
					 (struct output_options){ 0 }),
			      buf_text(&expected));
	}
}

static void expect_reading(const struct buf *bytes, size_t memory, const char *part)
{
	SCOPED(mem_release)
	char *reading = reading_of(bytes->data, bytes->size, memory, (struct output_options){ 0 });
	assert_contains(reading, part);
}

TEST(gzip_may_have_several_members_and_gives_what_came_before_a_cut)
{
	SCOPED(buf_deinit) struct buf bytes = { 0 };
	gzip_compress((const uint8_t *)BYTES("a 1\n"), &bytes);
	gzip_compress((const uint8_t *)BYTES("b 2\nc 34"), &bytes);
	buf_append(&bytes, "\0\0\0", 3);
	expect_reading(&bytes, MIB, "a 1\nb 2\nc 34\n");
	bytes.size -= 3;
	bytes.data[bytes.size - 6] ^= 1; // In the checksum.
	expect_reading(&bytes, MIB, "a 1\nerror: the gzip stream is damaged before offset");
	bytes.size -= 8;
	expect_reading(&bytes, MIB, "a 1\nb 2\nerror: the gzip stream is cut short at offset");
}

TEST(every_format_stops_at_the_memory_limit)
{
	SCOPED(buf_deinit) struct buf text = { 0 };
	for (int i = 0; i < 20000; i++)
		buf_printf(&text, "app;f%d 1\n", i);
	expect_reading(&text, MIB, "error: it needs more than the limit of 1MiB of memory");
	SCOPED(buf_deinit) struct buf bytes = { 0 };
	gzip_compress(text.data, text.size, &bytes);
	expect_reading(&bytes, 64 * KIB, "error: it decompresses to more than the limit of 16KiB");

	struct error err;
	SCOPED(profile_release) struct profile *profile = profile_create();
	require(folded_read(buf_text(&text), GIB, profile, &err));
	static const char *const formats[] = { "pprof", "snap" };
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		bytes.size = 0;
		require(output_format_named(formats[i], &err)
				->write(profile, &(struct output_options){ 0 }, &bytes, &err));
		expect_reading(&bytes, 6 * MIB, "needs more than the limit of 6MiB of memory");
	}
}

static void write_example(const char *format, struct buf *out)
{
	struct error err;
	SCOPED(profile_release) struct profile *profile = sketch_random(&(struct dice){ 1 });
	memset(profile->id, 7, sizeof(profile->id));
	require(output_format_named(format, &err)
			->write(profile, &(struct output_options){ 0 }, out, &err));
}

// NULL if it is refused. Each read has a block of its own size, so that an overrun is seen.
static struct profile *read_copy(const uint8_t *data, size_t size, struct error *err)
{
	struct profile *profile;
	SCOPED(mem_release) uint8_t *copy = mem_copy(data, size);
	bool whole = input_decode(copy, size, 64 * MIB, &profile, &(const char *){ 0 }, err);
	assert_int_equal(whole, profile != NULL);
	return profile;
}

TEST(a_snapshot_or_pprof_that_is_cut_anywhere_is_refused_with_an_offset)
{
	static const char *const formats[] = { "snap", "pprof" };
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		SCOPED(buf_deinit) struct buf bytes = { 0 };
		write_example(formats[i], &bytes);
		for (size_t size = 1; size < bytes.size; size++) {
			struct error err;
			if (read_copy(bytes.data, size, &err) ||
			    (size >= 16 && !strstr(err.text, "offset")))
				fail_msg("%s cut at %zu: %s", formats[i], size, err.text);
		}
	}
}

TEST(no_flipped_bit_changes_a_snapshot_unnoticed)
{
	struct error err;
	SCOPED(buf_deinit) struct buf bytes = { 0 };
	write_example("snap", &bytes);
	SCOPED(profile_release) struct profile *original = read_copy(bytes.data, bytes.size, &err);
	SCOPED(mem_release) char *expected = sketch_dump(original);
	for (size_t bit = 0; bit < 8 * bytes.size; bit++) {
		bytes.data[bit / 8] ^= 1 << bit % 8;
		SCOPED(profile_release)
		struct profile *read = read_copy(bytes.data, bytes.size, &err);
		if (read) // zstd ignores a few bits.
			sketch_expect("flipped", sketch_dump(read), expected);
		bytes.data[bit / 8] ^= 1 << bit % 8;
	}
}

// The stored file must never be made again: it stands for every snapshot that users have kept.
TEST(a_snapshot_of_version_1_still_opens_whole)
{
	struct error err;
	SCOPED(buf_deinit) struct buf bytes = { 0 };
	SCOPED(buf_deinit) struct buf expected = { 0 };
	if (!file_read(AT_FDCWD, VERSION_1 "every-field.snap", MIB, &bytes, &err) ||
	    !file_read(AT_FDCWD, VERSION_1 "expected.txt", MIB, &expected, &err))
		fail_msg("%s; run this from the top of the tree", err.text);
	SCOPED(profile_release) struct profile *profile = read_copy(bytes.data, bytes.size, &err);
	require(profile);
	sketch_expect("version 1", sketch_dump(profile), buf_text(&expected));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(folded_text_as_tools_and_editors_write_it),
		cmocka_unit_test(a_stack_that_is_too_deep_keeps_its_root_and_its_leaves),
		cmocka_unit_test(gzip_may_have_several_members_and_gives_what_came_before_a_cut),
		cmocka_unit_test(every_format_stops_at_the_memory_limit),
		cmocka_unit_test(
			a_snapshot_or_pprof_that_is_cut_anywhere_is_refused_with_an_offset),
		cmocka_unit_test(no_flipped_bit_changes_a_snapshot_unnoticed),
		cmocka_unit_test(a_snapshot_of_version_1_still_opens_whole),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
