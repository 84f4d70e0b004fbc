#include <stdio.h>
#include <sys/mman.h>

#include "base/file.h"
#include "dice.h"
#include "runtimes/jit/reader.h"
#include "runtimes/jit/steps.h"
#include "unit.h"

TEST(names_are_tidied)
{
	static const struct {
		const char *raw, *name, *file;
		uint32_t start_line;
	} cases[] = {
		{ "JS:~add /app/cart.js:12:15", "add", "/app/cart.js", 12 },
		{ "JS:^add /app/cart.js:12:15", "add", "/app/cart.js", 12 },
		{ "JS:+'add /app/cart.js:12:15", "add", "/app/cart.js", 12 },
		{ "JS:*add file:///app/cart.mjs:12:15", "add", "/app/cart.mjs", 12 },
		{ "JS:add /app/cart.js:12:15", "add", "/app/cart.js", 12 },
		{ "LazyCompile:*add cart.js:12", "add", "cart.js", 12 },
		{ "JS:*get size /my app/a b.js:3:1", "get size", "/my app/a b.js", 3 },
		{ "JS:~ node:internal/fs:693:42", "(anonymous fs:693)", "node:internal/fs", 693 },
		{ "Eval:~ [eval]:1:1", "(anonymous [eval]:1)", "[eval]", 1 },
		{ "JS:~ :1:1", "(anonymous)", "", 1 },
		{ "JS:fib-3-turbofan", "fib-3", "" },
		{ "Builtin:ArrayMap", "Builtins_ArrayMap", "" },
		{ "BytecodeHandler:Star", "Builtins_StarHandler", "" },
		{ "RegExp:a [b] c", "RegExp", "" },
		{ "RegExp.> src: 'secret' flags: 'g'", "RegExp", "" },
		{ "void [a] Shop.Cart::Add(int32)[QuickJitted]", "Shop.Cart.Add", "" },
		{ "instance !0[] [a] List`1[Pair`2[A,B]]::ToArray()", "List`1.ToArray", "" },
		{ "instance void [a] A+<>c::.ctor(class B[])[PreJIT]", "A+<>c..ctor", "" },
		{ "stub Link<DelegateShuffleThunk>", "stub Link<DelegateShuffleThunk>", "" },
		{ "py::Cart.add:/app/a:b.py", "Cart.add", "/app/a:b.py" },
		{ "std::sort(int [3]) const", "std::sort(int [3]) const", "" },
		{ " a\tb\xff;c \r", "a b\xef\xbf\xbd;c", "" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		SCOPED(jit_name_deinit) struct jit_name name = { 0 };
		jit_name_parse(cases[i].raw, strlen(cases[i].raw), &name);
		assert_string_equal(buf_text(&name.name), cases[i].name);
		assert_string_equal(buf_text(&name.file), cases[i].file);
		assert_int_equal(name.start_line, cases[i].start_line);
	}
}

TEST(the_index_agrees_with_painting_each_address)
{
	enum { SPACE = 20000 };
	static struct {
		uint32_t entry, distance;
	} painted[SPACE];
	SCOPED(code_index_deinit) struct code_index index = { 0 };
	struct dice dice = { 1 };
	for (uint32_t entry = 1; entry < 20000; entry++) {
		uint32_t size = 1 + dice_roll(&dice, entry % 500 ? 12 : 3000);
		uint32_t start = dice_roll(&dice, SPACE - size);
		bool removes = !dice_roll(&dice, 10);
		if (removes)
			code_index_remove(&index, start, start + size);
		else
			code_index_add(&index, (struct piece){ start, size, .offset = entry });
		for (uint32_t i = 0; i < size; i++) {
			painted[start + i].entry = removes ? 0 : entry;
			painted[start + i].distance = i;
		}
		for (uint32_t at = 0; entry % 1999 == 0 && at < SPACE; at++) {
			const struct piece *piece = code_index_find(&index, at);
			assert_int_equal(piece ? piece->offset : 0, painted[at].entry);
			if (piece)
				assert_int_equal(at - piece->start + piece->skew,
						 painted[at].distance);
		}
	}
}

// A file in memory, and a reader of it.
struct bench {
	struct reading reading;
	struct reader reader;
	int fd;
	int64_t writes;
	struct jit_name name;
};

static struct bench *bench_create(enum jit_format format, int64_t burst)
{
	struct bench *b = mem_zeroed(1, sizeof(*b));
	b->reading = (struct reading){ .pages.opener = opener_create(&(struct error){ 0 }),
				       .index_bytes = 64 * KIB,
				       .burst = burst,
				       .time_limit = HOUR };
	b->reader = reader_of(&b->reading, format);
	b->fd = memfd_create("jit", MFD_CLOEXEC);
	return b;
}

static void bench_release(struct bench **slot)
{
	struct bench *b = *slot;
	reader_deinit(&b->reader);
	pages_deinit(&b->reading.pages);
	opener_destroy(b->reading.pages.opener);
	jit_name_deinit(&b->name);
	close(b->fd);
	free(b);
}

static void look(struct bench *b)
{
	reader_look(
		&b->reader,
		&(struct file_look){ b->fd, 1, 1, (uint64_t)lseek(b->fd, 0, SEEK_END), b->writes });
}

static void append(struct bench *b, const void *data, size_t size)
{
	assert_true(file_write_fd(b->fd, data, size, &(struct error){ 0 }));
	b->writes++;
}

static const char *name_at(struct bench *b, uint64_t address, uint64_t time)
{
	jit_name_deinit(&b->name);
	b->name = (struct jit_name){ 0 };
	struct piece *piece = reader_find(&b->reader, &(struct moment){ true, time }, address);
	if (piece) {
		piece->sampled = true;
		reader_describe(&b->reader, piece, (uint32_t)(address - piece->start) + piece->skew,
				&b->name, &(struct code_copy){ 0 });
	}
	return buf_text(&b->name.name);
}

TEST(a_map_that_comes_a_byte_at_a_time_never_gives_half_a_name)
{
	SCOPED(bench_release) struct bench *b = bench_create(JIT_MAP, MIB);
	static const char text[] = "1000 100 older\r\n0x1040 0x10 newer\n";
	for (size_t i = 1; i < sizeof(text); i++) {
		append(b, text + i - 1, 1);
		look(b);
		assert_string_equal(name_at(b, 0x1040, 0), i == strlen(text) ? "newer"
							   : i >= 16	     ? "older"
									     : "");
	}
	assert_string_equal(name_at(b, 0x1050, 0), "older");
	assert_string_equal(name_at(b, 0x1100, 0), "");
	assert_int_equal(b->reading.damaged, 0);
	assert_int_equal(b->reader.allowance, MIB - strlen(text)); // Nothing was entered twice.
}

TEST(bad_lines_are_counted_and_passed_over)
{
	SCOPED(bench_release) struct bench *b = bench_create(JIT_MAP, MIB);
	static const char text[] = "1000 10 good\n1000\n1000 10\n1000 10 \n-1000 10 sign\n"
				   "10000000000001000 10 wide\n1000 100000000 vast\n"
				   "ffffffffffffffff 2000 wraps\n1000 10x letter\n\n1000 0 empty\n";
	append(b, text, strlen(text));
	look(b);
	assert_string_equal(name_at(b, 0x1000, 0), "good");
	assert_int_equal(b->reading.damaged, 8);
}

static void add_lines(struct bench *b, unsigned from, unsigned to)
{
	SCOPED(buf_deinit) struct buf text = { 0 };
	for (unsigned i = from; i < to; i++)
		buf_printf(&text, "%08x 10 f%06u\n", 16 * i, i);
	append(b, text.data, text.size);
	look(b);
}

TEST(a_full_index_keeps_the_sampled_and_the_newest)
{
	SCOPED(bench_release) struct bench *b = bench_create(JIT_MAP, GIB);
	add_lines(b, 0, 100);
	assert_string_equal(name_at(b, 0x70, 0), "f000007");
	add_lines(b, 100, 50000);
	assert_string_equal(name_at(b, 0x70, 0), "f000007");
	assert_string_equal(name_at(b, 0x80, 0), "");
	assert_string_equal(name_at(b, UINT64_C(16) * 49999, 0), "f049999");
	assert_true(reader_bytes(&b->reader) <= b->reading.index_bytes);
	assert_true(b->reading.dropped > 45000);
	assert_int_equal(reader_problem(&b->reader), JIT_TOO_LARGE);
}

TEST(a_map_that_outgrows_its_allowance_is_read_from_near_its_end)
{
	SCOPED(bench_release) struct bench *b = bench_create(JIT_MAP, 4 * KIB);
	add_lines(b, 0, 10);
	assert_string_equal(name_at(b, 0, 0), "f000000");
	add_lines(b, 10, 1000);
	assert_string_equal(name_at(b, 0, 0), ""); // What was skipped might have replaced it.
	assert_string_equal(name_at(b, UINT64_C(16) * 999, 0), "f000999");
	assert_int_equal(b->reading.damaged, 0);
}

TEST(a_map_that_is_changed_in_its_middle_is_read_again)
{
	SCOPED(bench_release) struct bench *b = bench_create(JIT_MAP, GIB);
	b->reading.index_bytes = GIB;
	add_lines(b, 0, 1000);
	assert_string_equal(name_at(b, 0, 0), "f000000");
	assert_int_equal(pwrite(b->fd, "00900000 10 changed\n", 20, (off_t)20 * 500), 20);
	add_lines(b, 1000, 1001);
	assert_string_not_equal(name_at(b, UINT64_C(16) * 500, 0), "changed");
	look(b);
	assert_string_equal(name_at(b, 0x900000, 0), "changed");
}

static void add_head(struct bench *b, uint32_t magic, uint32_t flags)
{
	const uint32_t head[10] = { magic, 1, sizeof(head), [8] = flags };
	append(b, head, sizeof(head));
}

static void add_record(struct bench *b, uint32_t kind, uint64_t time, const void *body, size_t size)
{
	const uint64_t head[] = { kind | (16 + size) << 32, time };
	append(b, head, sizeof(head));
	append(b, body, size);
}

static void add_load(struct bench *b, uint64_t time, uint64_t address, const char *name)
{
	SCOPED(buf_deinit) struct buf body = { 0 };
	buf_append(&body, (uint64_t[]){ 0, address, address, 0x100, 0 }, 40);
	buf_append(&body, name, strlen(name) + 1);
	add_record(b, 0, time, body.data, body.size);
}

#define MAGIC 0x4a695444

TEST(a_jitdump_is_entered_as_time_goes_on)
{
	SCOPED(bench_release) struct bench *b = bench_create(JIT_DUMP, MIB);
	add_head(b, MAGIC, 0);
	add_load(b, 10, 0x1000, "first");
	add_record(b, 99, 15, "of a later version", 18);
	add_record(b, 1, 20, (uint64_t[]){ 0, 0x2000, 0x1000, 0x2000, 0x100, 0 }, 48);
	add_load(b, 30, 0x2000, "second");
	append(b, (uint64_t[]){ UINT64_C(500) << 32, 35 }, 16); // Unfinished.
	look(b);
	assert_string_equal(name_at(b, 0x1000, 9), "");
	assert_string_equal(name_at(b, 0x1000, 19), "first");
	assert_string_equal(name_at(b, 0x1000, 20), "");
	assert_string_equal(name_at(b, 0x2000, 29), "first");
	assert_string_equal(name_at(b, 0x2000, 40), "second");
	assert_int_equal(reader_problem(&b->reader), JIT_FINE);
}

TEST(a_jitdump_on_another_clock_gives_its_newest_names)
{
	for (uint32_t says_so = 0; says_so < 2; says_so++) {
		SCOPED(bench_release) struct bench *b = bench_create(JIT_DUMP, MIB);
		add_head(b, MAGIC, says_so);
		add_load(b, says_so ? 1 : DAY, 0x1000, "first");
		add_load(b, 2 * DAY, 0x1000, "second");
		look(b);
		assert_string_equal(name_at(b, 0x1000, 5), "second");
	}
}

TEST(a_damaged_or_outrunning_jitdump_gives_no_names)
{
	for (int fault = 0; fault < 3; fault++) {
		SCOPED(bench_release) struct bench *b = bench_create(JIT_DUMP, KIB);
		add_head(b, fault == 0 ? __builtin_bswap32(MAGIC) : MAGIC, 0);
		for (int i = 0; i < (fault == 2 ? 1000 : 1); i++)
			add_load(b, 1, 0x1000, "first");
		if (fault == 1)
			append(b, (uint64_t[2]){ 0 }, 16);
		look(b);
		assert_string_equal(name_at(b, 0x1000, 5), "");
		assert_int_equal(reader_problem(&b->reader),
				 fault < 2 ? JIT_DAMAGED : JIT_TOO_LARGE);
	}
}

TEST(v8s_lines_count_only_in_the_functions_own_file)
{
	SCOPED(bench_release) struct bench *b = bench_create(JIT_DUMP, MIB);
	static const char *const files[] = { "/a.js", "\xff", "/inlined.js" };
	SCOPED(buf_deinit) struct buf body = { 0 };
	buf_append(&body, (uint64_t[]){ 0x1000, ARRAY_SIZE(files) }, 16);
	for (uint64_t i = 0; i < ARRAY_SIZE(files); i++) {
		buf_append(&body, (uint64_t[]){ 0x1040 + 8 + 16 * i, 20 + i }, 16);
		buf_append(&body, files[i], strlen(files[i]) + 1);
	}
	add_head(b, MAGIC, 0);
	add_record(b, 2, 1, body.data, body.size);
	add_record(b, 4, 1, "unwinding", 9);
	add_load(b, 1, 0x1000, "JS:*f /a.js:19:1");
	look(b);
	static const uint32_t lines[][2] = {
		{ 7, 0 }, { 8, 20 }, { 23, 20 }, { 24, 21 }, { 40, 0 }
	};
	for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
		assert_string_equal(name_at(b, 0x1000 + lines[i][0], 5), "f");
		assert_string_equal(buf_text(&b->name.file), "/a.js");
		assert_int_equal(b->name.line, lines[i][1]);
	}
}

TEST(the_return_address_is_found_where_there_is_no_frame)
{
	// A small method of .NET's: push %rax; call *%rsi; inc %eax; add $8, %rsp; ret
	static const char small[] = "\x50\xff\xd6\xff\xc0\x48\x83\xc4\x08\xc3";
	// A check, V8's prologue, a nop, its epilogue, cmp $2, %rcx; jg; ret $16; pop %r10
	static const char v8[] = "\x48\x8b\x59\xf8\x55\x48\x89\xe5\x90\x48\x8b\xe5\x5d"
				 "\x48\x83\xf9\x02\x7f\x03\xc2\x10\x01\x41\x5a";
	static const struct {
		const char *code;
		uint64_t at;
		bool returning;
		int cfa_offset; // 0 for the frame pointer.
	} cases[] = { { small, 0, false, 8 }, { small, 2, true, 16 }, { small, 5, false, 16 },
		      { small, 9, false, 8 }, { v8, 4, false, 8 },    { v8, 8, false, 0 },
		      { v8, 12, false, 0 },   { v8, 13, false, 8 },   { v8, 19, false, 8 },
		      { v8, 22, false, 0 } };
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		size_t size = strlen(cases[i].code);
		struct step_site site = { UNWIND_X86_64,
					  0x1000,
					  0x1000 + size,
					  0x1000 + cases[i].at,
					  cases[i].returning,
					  &(struct jit_name){ .from_v8 = cases[i].code == v8 },
					  { (const uint8_t *)cases[i].code, 0x1000, size } };
		struct way_out way = steps_find(&site);
		assert_int_equal(way.condition == WAY_ALWAYS ? way.rule.cfa_offset : 0,
				 cases[i].cfa_offset);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_are_tidied),
		cmocka_unit_test(the_index_agrees_with_painting_each_address),
		cmocka_unit_test(a_map_that_comes_a_byte_at_a_time_never_gives_half_a_name),
		cmocka_unit_test(bad_lines_are_counted_and_passed_over),
		cmocka_unit_test(a_full_index_keeps_the_sampled_and_the_newest),
		cmocka_unit_test(a_map_that_outgrows_its_allowance_is_read_from_near_its_end),
		cmocka_unit_test(a_map_that_is_changed_in_its_middle_is_read_again),
		cmocka_unit_test(a_jitdump_is_entered_as_time_goes_on),
		cmocka_unit_test(a_jitdump_on_another_clock_gives_its_newest_names),
		cmocka_unit_test(a_damaged_or_outrunning_jitdump_gives_no_names),
		cmocka_unit_test(v8s_lines_count_only_in_the_functions_own_file),
		cmocka_unit_test(the_return_address_is_found_where_there_is_no_frame),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
