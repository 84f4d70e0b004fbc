// A snapshot's code is numbered anew when it is written, and may be read without indexes.
#include "unit.h"

#include "dice.h"
#include "profile/snapshot.h"

#define FRAMES 700
#define STACKS 3000

// Its frames are in no order, and its columns are long enough for blocks of their own.
static struct profile *jumbled(void)
{
	struct profile *profile = profile_create();
	struct dice dice = { 1 };
	profile_event(profile, "cpu-clock", "nanoseconds", 1);
	for (uint32_t i = 0; i < FRAMES; i++) {
		SCOPED(mem_release) char *name = mem_printf("f%u", dice_roll(&dice, 300));
		uint32_t text = profile_string(profile, name);
		struct profile_frame frame = { .address = dice_bits(&dice) >> i % 64,
					       .line = i + 1 };
		frame.module = profile_module(profile, (struct profile_module){ i % 2 ? text : 0 });
		frame.function =
			profile_function(profile, (struct profile_function){ i % 3 ? text : 0 });
		profile_frame(profile, frame);
	}
	for (int i = 0; i < STACKS; i++) {
		uint32_t parent = dice_roll(&dice, profile->stacks.count);
		uint32_t stack = profile_stack(profile, parent, dice_roll(&dice, FRAMES + 1));
		vec_push(&profile->samples, (struct profile_sample){ 0, 1, 1, .stack = stack });
	}
	return profile;
}

// Each sample's frames. The caller frees it.
static char *describe(const struct profile *p)
{
	struct buf text = { 0 };
	vec_each(sample, &p->samples) {
		for (uint32_t at = sample->stack; at; at = p->stacks.items[at].parent) {
			const struct profile_frame *frame =
				&p->frames.items[p->stacks.items[at].frame];
			buf_printf(&text, "%s %s %llx %u;",
				   profile_text(p, p->modules.items[frame->module].path),
				   profile_text(p, p->functions.items[frame->function].name),
				   (unsigned long long)frame->address, frame->line);
		}
		buf_puts(&text, "\n");
	}
	return buf_text(&text);
}

static void check_order(const struct profile *p)
{
	for (size_t id = 1; id < p->frames.count; id++) {
		const struct profile_frame *frame = &p->frames.items[id], *before = frame - 1;
		assert_true(frame->module != before->module ? frame->module > before->module
							    : frame->address >= before->address);
	}
	for (uint32_t id = 1; id < p->stacks.count; id++) {
		uint32_t above = id - 1;
		while (above > p->stacks.items[id].parent)
			above = p->stacks.items[above].parent;
		assert_int_equal(above, p->stacks.items[id].parent);
	}
}

TEST(every_sample_keeps_its_frames_for_both_readers)
{
	SCOPED(profile_release) struct profile *profile = jumbled();
	SCOPED(mem_release) char *wanted = describe(profile);
	SCOPED(buf_deinit) struct buf file = { 0 };
	struct error err;
	require(snapshot_encode(profile, &file, &err));
	for (int indexed = 0; indexed < 2; indexed++) {
		SCOPED(profile_release)
		struct profile *read = (indexed ? snapshot_decode : snapshot_decode_unindexed)(
			file.data, file.size, GIB, &err);
		require(read);
		SCOPED(mem_release) char *got = describe(read);
		assert_string_equal(got, wanted);
		assert_int_equal(read->stacks.count, profile->stacks.count);
		check_order(read);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_sample_keeps_its_frames_for_both_readers),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
