// Folding waits, in orders of records that the kernel gives only by chance.
#include "tests/unit/unit.h"

#include <inttypes.h>

#include "agent/pipeline/filter.h"
#include "base/clock.h"
#include "bpf/waits_format.h"
#include "fold/context.h"
#include "fold/fold.h"
#include "perfdata/assist.h"
#include "profile/waits.h"

#define TID 7
#define ATTRIBUTE_RECORD 64
#define AT(ms) ((uint64_t)(ms)*MILLISECOND)

struct scene {
	struct folder *folder;
	struct buf file, swept;
};

static void scene_deinit(struct scene *scene)
{
	folder_destroy(scene->folder);
	buf_deinit(&scene->file);
	buf_deinit(&scene->swept);
}

static void tell(struct scene *scene, struct context_request request)
{
	SCOPED(buf_deinit) struct buf context = { 0 };
	request.base_period = MILLISECOND;
	request.waiting = &scene->swept;
	context_capture(&request, &context);
	scene->swept.size = 0;
	assert_true(folder_add_context(scene->folder, context.data, context.size,
				       &(struct error){ 0 }));
}

static struct scene scene_begin(void)
{
	struct scene scene = { folder_create(&(struct fold_options){ .no_names = true },
					     &(struct error){ 0 }) };
	tell(&scene, (struct context_request){ .begin = AT(100), .waits_since = AT(50) });
	return scene;
}

static void put(struct buf *out, uint16_t kind, struct waits_record wait)
{
	struct __attribute__((packed)) {
		struct perf_event_header perf;
		uint32_t pid, tid;
		uint64_t time;
		uint32_t size;
		struct assist_head head;
		struct assist_section section;
		struct waits_record wait;
		uint64_t cgroup;
	} record = { { PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL, sizeof(record) },
		     TID,
		     TID,
		     MAX(wait.began, wait.ended),
		     sizeof(record) - ASSIST_RAW_OFFSET - sizeof(uint64_t),
		     { ASSIST_MAGIC, ASSIST_VERSION, kind, MILLISECOND },
		     { WAITS_SECTION, sizeof(wait) },
		     wait };
	record.wait.pid = record.wait.tid = TID;
	buf_append(out, &record, sizeof(record));
}

// Returns whether the file was sound.
static bool fold(struct scene *scene, int horizon)
{
	struct {
		char magic[8];
		uint64_t size;
		struct perf_event_header head;
		struct perf_event_attr attr;
	} start = { "PERFILE2",
		    16,
		    { ATTRIBUTE_RECORD, 0, sizeof(start.head) + sizeof(start.attr) },
		    { PERF_TYPE_SOFTWARE, sizeof(start.attr), PERF_COUNT_SW_CPU_CLOCK,
		      .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME } };
	SCOPED(buf_deinit) struct buf file = { 0 };
	buf_append(&file, &start, sizeof(start));
	buf_append(&file, scene->file.data, scene->file.size);
	scene->file.size = 0;
	tell(scene, (struct context_request){ 0 });
	return folder_add_bytes(scene->folder, file.data, file.size, 0, (int64_t)AT(horizon),
				&(struct error){ 0 });
}

// Takes the profile. Times are in milliseconds.
static void expect(struct profile *profile, const char *expected)
{
	SCOPED(profile_release) struct profile *owned = profile;
	SCOPED(buf_deinit) struct buf text = { 0 };
	vec_each(sample, &owned->samples) {
		const char *kind = profile_label_value(owned, sample->labels, WAIT_KIND);
		const char *waker = profile_label_value(owned, sample->labels, WAIT_WAKER);
		const char *began = profile_label_value(owned, sample->labels, WAIT_BEGAN);
		buf_printf(&text, "%s %" PRId64 "+%" PRId64, kind ? kind : "cpu",
			   sample->time / MILLISECOND, sample->weight / MILLISECOND);
		if (sample->count > 1)
			buf_printf(&text, " x%" PRIu64, sample->count);
		if (waker)
			buf_printf(&text, " by %s", waker);
		if (began)
			buf_printf(&text, " since %lld", strtoll(began, NULL, 10) / MILLISECOND);
		buf_puts(&text,
			 profile_label_value(owned, sample->labels, WAIT_OPEN) ? " open; " : "; ");
	}
	vec_each(loss, &owned->losses)
		buf_printf(&text, "%s; ", profile_text(owned, loss->name));
	assert_string_equal(buf_text(&text), expected);
}

static struct profile *cut(struct scene *scene, int end)
{
	assert_true(fold(scene, end));
	return folder_cut(scene->folder, (int64_t)AT(end - 100), (int64_t)AT(end), 0);
}

TEST(a_wait_is_split_among_windows_and_kinds)
{
	SCOPED(scene_deinit) struct scene s = scene_begin();
	put(&s.file, WAITS_BEGIN, (struct waits_record){ AT(150) });
	put(&s.file, WAITS_END,
	    (struct waits_record){ AT(150), AT(310), AT(350), .waker_pid = 9, .throttled = AT(30),
				   .waker = "holder" });
	expect(cut(&s, 200), "sleep 150+50 since 150 open; ");
	expect(cut(&s, 300), "sleep 200+100 since 150 open; ");
	expect(cut(&s, 400),
	       "sleep 300+10 by holder since 150; throttled 310+30; run_queue 340+10; ");
	expect(cut(&s, 500), "");
}

TEST(a_peek_counts_nothing_twice)
{
	SCOPED(scene_deinit) struct scene s = scene_begin();
	put(&s.swept, WAITS_BEGIN, (struct waits_record){ AT(60), .flags = WAITS_UNINTERRUPTIBLE });
	assert_true(fold(&s, 130));
	expect(folder_peek(s.folder, AT(100), AT(130), 0),
	       "uninterruptible 100+30 since 60 open; ");
	expect(cut(&s, 200), "uninterruptible 100+100 since 60 open; ");
}

TEST(a_sampled_wait_stands_for_many)
{
	SCOPED(scene_deinit) struct scene s = scene_begin();
	put(&s.file, WAITS_WHOLE, (struct waits_record){ AT(110), AT(112), AT(115), .sleeps = 8 });
	put(&s.file, WAITS_WHOLE, (struct waits_record){ AT(120), AT(122), AT(125), .delays = 2 });
	expect(cut(&s, 200), "sleep 110+16 x8; run_queue 122+6 x2; ");
	put(&s.file, WAITS_WHOLE, (struct waits_record){ AT(180), AT(230), AT(230), .sleeps = 1 });
	expect(cut(&s, 300), "sleep 200+30 since 180; late_waits; ");
}

TEST(a_wait_that_ends_before_the_sweep_is_in_both_windows)
{
	SCOPED(scene_deinit) struct scene s = scene_begin();
	put(&s.file, WAITS_WHOLE, (struct waits_record){ AT(120), AT(205), AT(205), .sleeps = 2 });
	put(&s.file, WAITS_WHOLE, (struct waits_record){ AT(210), AT(220), AT(220), .sleeps = 1 });
	assert_true(fold(&s, 150));
	expect(folder_peek(s.folder, AT(100), AT(150), 0), "sleep 120+60 x2 since 120 open; ");
	expect(cut(&s, 200), "sleep 120+160 x2 since 120 open; ");
	expect(cut(&s, 300), "sleep 200+10 x2 since 120; sleep 210+10; ");
}

TEST(a_lost_end_leaves_no_wait_open)
{
	SCOPED(scene_deinit) struct scene s = scene_begin();
	put(&s.file, WAITS_BEGIN, (struct waits_record){ AT(110) });
	put(&s.file, WAITS_BEGIN, (struct waits_record){ AT(170) });
	expect(cut(&s, 200), "sleep 170+30 since 170 open; lost_waits; ");
	put(&s.file, ASSIST_SAMPLE, (struct waits_record){ AT(250) });
	expect(cut(&s, 300), "cpu 250+1; lost_waits; ");
}

TEST(a_sweep_that_comes_late_opens_nothing_again)
{
	SCOPED(scene_deinit) struct scene s = scene_begin();
	put(&s.file, WAITS_BEGIN, (struct waits_record){ AT(110) });
	assert_true(fold(&s, 120));
	put(&s.swept, WAITS_BEGIN, (struct waits_record){ AT(110) });
	put(&s.file, WAITS_END, (struct waits_record){ AT(110), AT(130), AT(130) });
	assert_true(fold(&s, 150));
	put(&s.swept, WAITS_BEGIN, (struct waits_record){ AT(110) });
	expect(cut(&s, 200), "sleep 110+20; ");
}

TEST(turning_it_off_ends_every_wait)
{
	SCOPED(scene_deinit) struct scene s = scene_begin();
	put(&s.file, WAITS_BEGIN, (struct waits_record){ AT(110) });
	tell(&s, (struct context_request){ .waits_until = AT(140) });
	put(&s.file, WAITS_END, (struct waits_record){ AT(110), AT(145), AT(145) });
	put(&s.file, WAITS_BEGIN, (struct waits_record){ AT(150) });
	expect(cut(&s, 200), "sleep 110+30 since 110 open; ");
	tell(&s, (struct context_request){ .waits_since = AT(250) });
	put(&s.swept, WAITS_BEGIN, (struct waits_record){ AT(260), AT(260) });
	expect(cut(&s, 300), "run_queue 260+40 since 260 open; ");
}

TEST(impossible_waits_are_damage)
{
	static const struct {
		const char *name;
		struct waits_record wait;
	} cases[] = {
		{ "no start", { 0, AT(120), AT(130) } },
		{ "woken before it began", { AT(120), AT(110), AT(130) } },
		{ "ended before it was woken", { AT(110), AT(130), AT(120) } },
		{ "throttled for longer", { AT(110), AT(120), AT(130), .throttled = AT(10) + 1 } },
		{ "too many", { AT(110), AT(120), AT(130), .sleeps = UINT64_MAX } },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		SCOPED(scene_deinit) struct scene s = scene_begin();
		put(&s.file, WAITS_WHOLE, cases[i].wait);
		if (fold(&s, 200))
			fail_msg("%s", cases[i].name);
	}
}

TEST(a_waker_that_is_left_out_is_not_named)
{
	SCOPED(scene_deinit) struct scene s = scene_begin();
	put(&s.file, WAITS_WHOLE,
	    (struct waits_record){ AT(110), AT(120), AT(120), .waker_pid = 9, .sleeps = 1,
				   .waker = "secret" });
	put(&s.file, WAITS_WHOLE,
	    (struct waits_record){ AT(130), AT(140), AT(140), .waker_pid = TID, .sleeps = 1,
				   .waker = "[unknown]" });
	text_list include = { (const char *[]){ "pid=\"7\"" }, 1 }, none = { 0 };
	struct filter *filter = filter_create(&include, &none, &none, NULL, &(struct error){ 0 });
	expect(filter_apply(filter, cut(&s, 200), NULL),
	       "sleep 110+10; sleep 130+10 by [unknown]; ");
	filter_destroy(filter);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_wait_is_split_among_windows_and_kinds),
		cmocka_unit_test(a_peek_counts_nothing_twice),
		cmocka_unit_test(a_sampled_wait_stands_for_many),
		cmocka_unit_test(a_wait_that_ends_before_the_sweep_is_in_both_windows),
		cmocka_unit_test(a_lost_end_leaves_no_wait_open),
		cmocka_unit_test(a_sweep_that_comes_late_opens_nothing_again),
		cmocka_unit_test(turning_it_off_ends_every_wait),
		cmocka_unit_test(impossible_waits_are_damage),
		cmocka_unit_test(a_waker_that_is_left_out_is_not_named),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
