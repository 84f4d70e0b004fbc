// What a released agent leaves in its state folder. These samples must never change.
#include "tests/unit/unit.h"

#include <sys/stat.h>

#include "agent/export/config.h"
#include "agent/export/spool.h"
#include "agent/labels/denials.h"
#include "agent/uplink/pause.h"
#include "base/file.h"
#include "profile/snapshot.h"
#include "tests/unit/temp_folder.h"

#define SPOOL_FORMAT_1 "tests/data/spool-format-1/"
#define POD "11111111-2222-3333-4444-555555555555"

static int top = -1, state_dir = -1;

static int set_up(void **state)
{
	top = open(".", O_RDONLY | O_CLOEXEC);
	int failed = temp_folder_enter(state);
	state_dir = open(".", O_RDONLY | O_CLOEXEC);
	return failed;
}

static int tear_down(void **state)
{
	fd_release(&top);
	fd_release(&state_dir);
	return temp_folder_leave(state);
}

static void copy_here(const char *folder, const char *name)
{
	struct error err;
	SCOPED(mem_release) char *path = mem_printf("%s%s", folder, name);
	SCOPED(buf_deinit) struct buf bytes = { 0 };
	if (!file_read(top, path, MIB, &bytes, &err))
		fail_msg("%s; run this from the top of the tree", err.text);
	require(file_publish(AT_FDCWD, name, bytes.data, bytes.size, 0600, false, &err));
}

static void assert_holds(const char *name, const char *text)
{
	struct error err;
	SCOPED(buf_deinit) struct buf bytes = { 0 };
	require(file_read(state_dir, name, MIB, &bytes, &err));
	assert_string_equal(buf_text(&bytes), text);
}

TEST(a_spool_of_format_1_is_still_sent)
{
	struct error err;
	assert_int_equal(mkdir("spool", 0700) || mkdir("spool/peer", 0700), 0);
	assert_int_equal(chdir("spool/peer"), 0);
	copy_here(SPOOL_FORMAT_1, "0000000000000041-2.spool");
	copy_here(SPOOL_FORMAT_1, "unreported-3");
	assert_int_equal(fchdir(state_dir), 0);

	struct spool *spool =
		spool_create(state_dir, (struct spool_rules){ "peer", "peer", GIB }, &err);
	require(spool);
	assert_int_equal(spool_unreported(spool), 3);
	struct parcel parcel = { 0 };
	assert_true(spool_claim(spool, 1, &parcel, &(int64_t){ 0 }));
	SCOPED(profile_release)
	struct profile *profile =
		snapshot_decode(parcel.body, parcel.size, SNAPSHOT_MAX_MEMORY, &err);
	require(profile);
	assert_int_equal(profile->samples.count, 3);
	assert_int_equal(parcel.time, profile->start);
	// Its name says that it tells of two drops, which are unreported again with its own.
	spool_settle(spool, VERDICT_REFUSED, "test", 1);
	assert_int_equal(spool_unreported(spool), 3 + 2 + 1);
	buf_deinit(&parcel.file);
	spool_destroy(spool);
}

TEST(a_pause_of_version_1_holds_and_a_later_one_is_left_alone)
{
	static const struct {
		const char *text;
		bool on;
	} cases[] = {
		{ "{\"version\":1,\"stamp\":\"a\",\"reason\":\"why\",\"until\":0}", true },
		{ "{\"version\":1,\"stamp\":\"a\",\"reason\":\"\",\"until\":7000000000000000000}",
		  true },
		{ "{\"version\":1,\"stamp\":\"a\",\"reason\":\"\",\"until\":1}", false },
		{ "{\"version\":2,\"stamp\":\"a\",\"reason\":\"why\",\"until\":0}", false },
	};
	struct error err;
	struct export_config export = { .collector = "http://collector.invalid" };
	struct config config = { .export = &export };
	struct loop *loop = loop_create(&err);
	require(loop);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		temp_folder_write("pause.json", cases[i].text);
		struct pause *pause =
			pause_create(&config, state_dir, loop, (struct pause_hooks){ 0 }, &err);
		require(pause);
		if (pause_is_on(pause) != cases[i].on)
			fail_msg("%s", cases[i].text);
		pause_destroy(pause);
		assert_holds("pause.json", cases[i].text);
	}
	loop_destroy(loop);
}

TEST(opt_outs_of_version_1_hold_and_later_ones_are_not_guessed_at)
{
	static const struct {
		const char *text, *denied;
	} cases[] = {
		{ "perfsnap opted-out-pods 1\n" POD "\n", POD "\n" },
		{ "perfsnap opted-out-pods 10\n" POD "\n", "" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		temp_folder_write("opted-out-pods", cases[i].text);
		struct catalog *catalog = catalog_create(MINUTE);
		SCOPED(denials_deinit) struct denials denials = { state_dir };
		denials_load(&denials, catalog);
		SCOPED(buf_deinit) struct buf denied = { 0 };
		catalog_list_denials(catalog, &denied);
		catalog_destroy(catalog);
		assert_string_equal(buf_text(&denied), cases[i].denied);
		assert_holds("opted-out-pods", cases[i].text);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(a_spool_of_format_1_is_still_sent, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(
			a_pause_of_version_1_holds_and_a_later_one_is_left_alone, set_up,
			tear_down),
		cmocka_unit_test_setup_teardown(
			opt_outs_of_version_1_hold_and_later_ones_are_not_guessed_at, set_up,
			tear_down),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
