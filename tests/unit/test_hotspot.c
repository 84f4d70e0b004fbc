#include "unit.h"

#include "fake_jvm.h"
#include "runtimes/hotspot/walk.h"

static int build_jvm(void **state)
{
	*state = mem_zeroed(1, sizeof(struct fake_jvm));
	fake_jvm_build(*state);
	return 0;
}

static int free_jvm(void **state)
{
	struct fake_jvm *jvm = *state;
	close(jvm->peek.fd);
	free(jvm);
	return 0;
}

static void class_names_are_the_same_in_every_run(void **state)
{
	(void)state;
	static const char *const cases[][2] = {
		{ "Plain", "Plain" },
		{ "java/util/Map$Entry", "java.util.Map$Entry" },
		{ "a/B$$Lambda$14+0x0000000800c01000", "a.B$$Lambda" },
		{ "a/B$$Lambda+0x00007f00c0000a00", "a.B$$Lambda" },
		{ "a/Form$MH+0x800000001", "a.Form$MH" },
		{ "a/Named$$Lambda$1", "a.Named$$Lambda$1" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		SCOPED(buf_deinit) struct buf name = { 0 };
		method_append_class(&name, cases[i][0]);
		assert_string_equal(buf_text(&name), cases[i][1]);
	}
}

static void numbers_decode_in_both_forms(void **state)
{
	(void)state;
	static const struct {
		bool skips_zero;
		uint8_t bytes[5];
		uint32_t value;
		size_t length;
	} cases[] = {
		{ false, { 191 }, 191, 1 },
		{ false, { 192, 0 }, 192, 2 },
		{ false, { 255, 191 }, 12479, 2 },
		{ false, { 255, 252, 252, 252, 252 }, UINT32_MAX, 5 },
		{ true, { 1 }, 0, 1 },
		{ true, { 191 }, 190, 1 },
		{ true, { 192, 1 }, 191, 2 },
		{ true, { 255, 191 }, 0x307e, 2 },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct hotspot_version version = { .skips_zero = cases[i].skips_zero };
		struct cursor c = cursor_over(cases[i].bytes, sizeof(cases[i].bytes));
		assert_int_equal(layout_take_number(&(struct layout){ &version }, &c),
				 cases[i].value);
		assert_int_equal(c.pos, cases[i].length);
	}
}

static void a_method_has_names_and_lines_until_its_class_is_replaced(void **state)
{
	struct method *method = method_read(&fake_layout, fake_jvm_peek(*state), FAKE_INNER);
	assert_non_null(method);
	assert_string_equal(method->name, "a.B.inner");
	assert_string_equal(method->file, "a/B.java");
	assert_int_equal(method_line(method, 3), 20);
	assert_int_equal(method_line(method, 4), 21);
	fake_put(*state, FAKE_CLASS_NAME, 9, 2); // Its count of references.
	assert_true(peek_seals_hold(fake_jvm_peek(*state), method->cached.seals));
	fake_symbol(*state, FAKE_CLASS_NAME, "b/C");
	assert_false(peek_seals_hold(fake_jvm_peek(*state), method->cached.seals));
	method_release(method);
}

static void a_blob_that_is_not_whole_is_refused(void **state)
{
	static const struct {
		const char *name;
		size_t address, size;
		uint64_t value;
	} cases[] = {
		{ "freed", FAKE_BLOCK, 1, 0 },
		{ "a free segment", 0x71, 1, 0xff },
		{ "a map that leads out of the heap", 0x71, 1, 2 },
		{ "code past its end", FAKE_BLOB + 32, 8, 0x700 },
		{ "a scope that is its own caller", 0x211, 1, 1 },
		{ "a scope past the table", 0x22c, 4, 64 },
		{ "a method in no memory", 0x208, 8, UINT64_MAX - 4 },
		{ "a name past the pool", FAKE_INNER + 20, 2, 4 },
		{ "a name that was wiped", 0x4c6, 1, 0 },
	};
	struct fake_jvm *jvm = *state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		fake_jvm_build(jvm);
		struct blob *blob = blob_read(&fake_layout, fake_jvm_peek(jvm), FAKE_CODE);
		assert_non_null(blob);
		blob_destroy(blob);
		fake_put(jvm, cases[i].address, cases[i].value, cases[i].size);
		if (blob_read(&fake_layout, fake_jvm_peek(jvm), FAKE_CODE))
			fail_msg("%s", cases[i].name);
	}
}

static void each_instruction_has_its_frame_and_scope(void **state)
{
	static const struct {
		unsigned offset;
		int32_t frame_bytes;
		bool saved_fp;
		const char *method; // NULL for the blob's own.
	} cases[] = {
		{ 0, 8, false },
		{ 1, 16, true },
		{ 9, 48, true, "a.B.inner" },
		{ 11, 48, true, "a.B.inner" },
		{ 20, 16, true },
		{ 21, 8, false },
	};
	struct blob *blob = blob_read(&fake_layout, fake_jvm_peek(*state), FAKE_CODE);
	struct spot spot;
	uint32_t scope;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_true(spot_examine(blob, FAKE_CODE + cases[i].offset, true, &spot, &scope));
		assert_int_equal(spot.ways[0].sp.offset, cases[i].frame_bytes);
		assert_int_equal(spot.ways[0].pc.offset, cases[i].frame_bytes - 8);
		assert_int_equal(spot.ways[0].fp.how == CFI_LOAD, cases[i].saved_fp);
		assert_int_equal(scope != BLOB_NO_SCOPE, !!cases[i].method);
		if (cases[i].method)
			assert_string_equal(
				blob->methods.items[blob->scopes.items[scope].method].method->name,
				cases[i].method);
	}
	assert_false(spot_examine(blob, FAKE_CODE + 12, true, &spot, &scope)); // Within the call.
	assert_true(spot_examine(blob, FAKE_CODE + 16, false, &spot, &scope));
	assert_true(spot.flags & SPOT_CALLS_JAVA);
	assert_true(spot_examine(blob, FAKE_CODE + 23, false, &spot, &scope));
	assert_int_equal(spot.role, SPOT_DEOPTIMIZED);
	blob_destroy(blob);
}

static void a_branch_that_may_skip_an_inlined_method_is_not_in_it(void **state)
{
	fake_put(*state, FAKE_CODE + 8, 11, 1); // To the epilogue.
	struct blob *blob = blob_read(&fake_layout, fake_jvm_peek(*state), FAKE_CODE);
	struct spot spot;
	uint32_t scope;
	assert_true(spot_examine(blob, FAKE_CODE + 5, true, &spot, &scope));
	assert_int_equal(blob->scopes.items[scope].caller, BLOB_NO_SCOPE);
	blob_destroy(blob);
}

// As kept recordings hold them, for pid 7 with its library at 0.
#define QUESTION(kind, address) kind "\0\0\0\7\0\0\0" ZEROS address "\0\0\0\0\0\0\0" ZEROS
#define ZEROS "\0\0\0\0\0\0\0\0"
#define COMPILED(flags, sp, pc, name)                                                      \
	"\3" flags "\1\0" ZEROS "\1\7\0\0" sp "\0\0\0\2\7\0\0" pc "\0\0\0\1\6\0\0\0\0\0\0" \
	"\1\x2a\0\0\0" name "\0F.java\0"
#define NOTE(text) cursor_over(text, sizeof(text) - 1)

#define SMALL COMPILED("\0", "\x10", "\x08", "small")
#define LARGE COMPILED("\0", "\x20", "\x18", "large")

static void a_frame_is_named_only_if_its_caller_bears_it_out(void **state)
{
	(void)state;
	const struct cursor one = NOTE(QUESTION("\1", "\x50") SMALL);
	const struct cursor two = NOTE(QUESTION("\1", "\x50") SMALL LARGE);
	const struct {
		struct cursor note;
		uint64_t stack[4];
		const char *name; // NULL for none.
	} cases[] = {
		{ one, { 0, 0x60 }, "small" }, { one, { 0, 0x61 } },
		{ two, { 0, 0x60 }, "small" }, { two, { 0, 0, 0, 0x60 }, "large" },
		{ two, { 0, 0x60, 0, 0x60 } },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct answers answers = { .jvms.host = &(struct runtime_host){ 0 } };
		assert_non_null(answers_take_note(&answers, cases[i].note));
		assert_non_null(answers_take_note(
			&answers,
			NOTE(QUESTION("\2", "\x60") COMPILED("\7", "\x10", "\x08", "caller"))));
		struct machine machine = { .stack = (const uint8_t *)cases[i].stack,
					   .stack_start = 0x1000,
					   .stack_size = sizeof(cases[i].stack) };
		struct frame frame = { .registers[CFI_X86_SP] = 0x1000, .known = 1 << CFI_X86_SP };
		frame.pc = 0x50, frame.floor = 0x1000, frame.interrupted = true;
		struct runtime_sample sample = { .process = &(struct process){ 7 } };
		struct java_walk walk = { &answers, &sample, &(struct mapping){ 0 }, &machine };
		struct java_frame found;
		assert_int_equal(java_step(&walk, &frame, &found),
				 cases[i].name ? UNWIND_STEPPED : UNWIND_AT_LOSS);
		assert_int_equal(found.lost, !cases[i].name);
		assert_string_equal(
			found.site ? strtab_text(&answers.sites.texts, found.site->frames[0].name)
				   : "",
			cases[i].name ? cases[i].name : "");
		answers_deinit(&answers);
	}
}

static void a_note_that_is_cut_short_is_refused(void **state)
{
	(void)state;
	struct answers answers = { .jvms.host = &(struct runtime_host){ 0 } };
	struct cursor note = NOTE(QUESTION("\1", "\x50") SMALL);
	while (note.size--)
		assert_null(answers_take_note(&answers, note));
	assert_null(answers_take_note(&answers, NOTE(QUESTION("\4", "\x50") SMALL)));
	answers_deinit(&answers);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(class_names_are_the_same_in_every_run),
		cmocka_unit_test(numbers_decode_in_both_forms),
		cmocka_unit_test_setup_teardown(
			a_method_has_names_and_lines_until_its_class_is_replaced, build_jvm,
			free_jvm),
		cmocka_unit_test_setup_teardown(a_blob_that_is_not_whole_is_refused, build_jvm,
						free_jvm),
		cmocka_unit_test_setup_teardown(each_instruction_has_its_frame_and_scope, build_jvm,
						free_jvm),
		cmocka_unit_test_setup_teardown(
			a_branch_that_may_skip_an_inlined_method_is_not_in_it, build_jvm, free_jvm),
		cmocka_unit_test(a_frame_is_named_only_if_its_caller_bears_it_out),
		cmocka_unit_test(a_note_that_is_cut_short_is_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
