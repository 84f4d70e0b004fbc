#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>

#include "agent/export/config.h"
#include "agent/export/export.h"
#include "base/file.h"
#include "net/listen.h"
#include "profile/snapshot.h"
#include "temp_folder.h"
#include "unit.h"

#define START (1767323045 * SECOND) // 2026-01-02T03:04:05Z

static struct rig {
	struct export_config *config;
	struct loop *loop;
	struct workers *workers;
	struct exporter *exporter;
	int state_dir;
	bool finished, kept;
} rig;

static int set_up(void **state)
{
	int failed = temp_folder_enter(state);
	rig = (struct rig){ export_config_create(), loop_create(&(struct error){ 0 }) };
	rig.config->output = "out";
	rig.workers = workers_create(rig.loop, 2, &(struct error){ 0 });
	rig.state_dir = open(".", O_RDONLY | O_CLOEXEC);
	return failed;
}

static int tear_down(void **state)
{
	workers_destroy(rig.workers);
	exporter_destroy(rig.exporter);
	loop_destroy(rig.loop);
	export_config_destroy(rig.config);
	close(rig.state_dir);
	return temp_folder_leave(state);
}

static void start(void)
{
	struct error err;
	rig.exporter = exporter_create(rig.config, rig.state_dir, rig.loop, rig.workers, &err);
	if (!rig.exporter)
		fail_msg("%s", err.text);
}

static void submit(int second, enum profile_kind kind)
{
	struct profile *profile = profile_create();
	profile->kind = kind;
	profile->start = START + second * SECOND;
	profile->end = profile->start + SECOND;
	exporter_submit(rig.exporter, profile, NULL);
}

static void on_finished(__attribute__((unused)) void *context, bool kept)
{
	rig.finished = true;
	rig.kept = kept;
}

static bool finish(void)
{
	exporter_finish(rig.exporter, on_finished, NULL);
	assert_false(rig.finished);
	while (!rig.finished)
		loop_turn(rig.loop);
	return rig.kept;
}

static bool has_metric(const char *line)
{
	SCOPED(buf_deinit) struct buf text = { 0 };
	exporter_write_metrics(rig.exporter, &text);
	return strstr(buf_text(&text), line);
}

// The first that matches. The caller destroys it.
static struct profile *load(const char *pattern)
{
	glob_t found;
	require(glob(pattern, 0, NULL, &found) == 0);
	SCOPED(buf_deinit) struct buf bytes = { 0 };
	struct error err;
	struct stat status;
	require(stat(found.gl_pathv[0], &status) == 0);
	assert_int_equal(status.st_mode & 0777, 0600);
	assert_true(file_read(AT_FDCWD, found.gl_pathv[0], MIB, &bytes, &err));
	globfree(&found);
	struct profile *profile = snapshot_decode(bytes.data, bytes.size, GIB, &err);
	require(profile);
	return profile;
}

TEST(with_no_destination_nothing_is_written)
{
	rig.config->output = NULL;
	start();
	submit(0, PROFILE_REGULAR);
	assert_true(finish());
	assert_int_equal(temp_folder_count("*"), 0);
}

TEST(files_are_private_sort_by_time_and_never_collide)
{
	start();
	submit(60, PROFILE_REGULAR);
	submit(0, PROFILE_REGULAR);
	submit(0, PROFILE_COPY);
	assert_true(finish());
	assert_int_equal(temp_folder_count("out/20260102T030405.000Z-*.snap"), 2);
	assert_int_equal(temp_folder_count("out/*.snap"), 3);
	SCOPED(profile_release) struct profile *first = load("out/*");
	assert_int_equal(first->start, START);
}

TEST(the_output_cap_deletes_only_our_oldest_files)
{
	assert_int_equal(mkdir("out", 0700), 0);
	temp_folder_write("out/0-mine.snap", "a user's file");
	rig.config->output_size = 40 * KIB;
	start();
	for (int second = 0; second < 25; second++)
		submit(second, PROFILE_REGULAR);
	assert_true(finish());
	size_t count = temp_folder_count("out/2026*.snap");
	assert_in_range(count, 9, 10);
	SCOPED(profile_release) struct profile *oldest = load("out/2026*");
	assert_int_equal(oldest->start, START + (25 - count) * SECOND);
	assert_int_equal(temp_folder_count("out/0-mine.snap"), 1);
}

TEST(a_deleted_output_folder_is_made_again_but_no_link_is_followed)
{
	start();
	assert_int_equal(rmdir("out") || mkdir("bait", 0700) || symlink("bait", "out"), 0);
	submit(0, PROFILE_REGULAR);
	while (!has_metric("{destination=\"output\",reason=\"disk\"} 1\n"))
		loop_turn(rig.loop);
	assert_int_equal(temp_folder_count("bait/*"), 0);
	unlink("out");
	submit(1, PROFILE_COPY);
	submit(2, PROFILE_REGULAR);
	assert_false(finish());
	SCOPED(profile_release) struct profile *copy = load("out/*030406*");
	SCOPED(profile_release) struct profile *regular = load("out/*030407*");
	assert_int_equal(copy->losses.count, 0);
	require(regular->losses.count == 1);
	assert_string_equal(profile_text(regular, regular->losses.items[0].name),
			    "dropped_snapshots");
	assert_int_equal(regular->losses.items[0].count, 1);
}

TEST(an_output_folder_that_is_moved_away_is_made_again)
{
	start();
	assert_int_equal(rename("out", "taken"), 0);
	submit(0, PROFILE_REGULAR);
	assert_true(finish());
	assert_int_equal(temp_folder_count("out/*.snap"), 1);
	assert_int_equal(temp_folder_count("taken/*"), 0);
}

TEST(another_users_link_leads_only_to_their_own_folder)
{
	uid_t other = geteuid() + 1;
	assert_int_equal(mkdir("real", 0700) || symlink("real", "out"), 0);
	if (lchown("out", other, (gid_t)-1) < 0) {
		print_message("needs root, to give a link away\n");
		skip();
	}
	struct error err;
	rig.config->output = "out/";
	assert_null(exporter_create(rig.config, rig.state_dir, rig.loop, rig.workers, &err));
	assert_contains(err.text, "link to a folder that is not theirs");
	assert_int_equal(chown("real", other, (gid_t)-1), 0);
	start();
	submit(0, PROFILE_REGULAR);
	assert_true(finish());
	assert_int_equal(temp_folder_count("real/*.snap"), 1);
}

TEST(the_queue_for_a_stuck_disk_is_bounded)
{
	start();
	// The loop does not turn, so the first one's job stays busy and the rest wait.
	for (int second = 0; second < 1 + 256 + 3; second++)
		submit(second, PROFILE_REGULAR);
	assert_true(has_metric("reason=\"overload\"} 3\n"));
	assert_false(finish());
	assert_int_equal(temp_folder_count("out/*.snap"), 1 + 256);
	SCOPED(profile_release) struct profile *next = load("out/*030409*");
	require(next->losses.count == 1);
	assert_int_equal(next->losses.items[0].count, 3);
}

TEST(a_hung_collector_delays_neither_storing_nor_the_end)
{
	SCOPED(fd_release) int silent = listen_tcp("127.0.0.1:0", &(struct error){ 0 });
	SCOPED(mem_release) char *url = mem_printf("http://%s", listen_address(silent).text);
	rig.config->collector = url;
	rig.config->upload_timeout = HOUR;
	rig.config->drain_timeout = 50 * MILLISECOND;
	start();
	for (int second = 0; second < 3; second++) {
		submit(second, PROFILE_REGULAR);
		SCOPED(mem_release)
		char *line =
			mem_printf("spool_snapshots{destination=\"collector\"} %d\n", second + 1);
		while (!has_metric(line))
			loop_turn(rig.loop);
	}
	assert_int_equal(temp_folder_count("out/*.snap"), 3);
	assert_true(finish());
	assert_int_equal(temp_folder_count("spool/collector/*.spool"), 3);
}

TEST(wrong_usage_names_the_flag)
{
	struct error err;
	rig.config->collector = "localhost:7447";
	assert_false(export_config_check(rig.config, &err));
	assert_string_equal(err.text, "--collector: the URL must start with http:// or https://");
	rig.config->collector = "http://localhost:7447";
	assert_true(export_config_check(rig.config, &err));
	rig.config->client.ca_file = "ca.pem";
	assert_false(export_config_check(rig.config, &err));
	assert_contains(err.text, "--ca-file needs a --collector that starts with https://");
	temp_folder_write("out", "a file");
	assert_null(exporter_create(rig.config, rig.state_dir, rig.loop, rig.workers, &err));
	assert_string_equal(err.text, "--output: out must be a folder, not a file");
}

int main(void)
{
	unsetenv("no_proxy");
	unsetenv("NO_PROXY");
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(with_no_destination_nothing_is_written, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(files_are_private_sort_by_time_and_never_collide,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(the_output_cap_deletes_only_our_oldest_files,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(
			a_deleted_output_folder_is_made_again_but_no_link_is_followed, set_up,
			tear_down),
		cmocka_unit_test_setup_teardown(an_output_folder_that_is_moved_away_is_made_again,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(another_users_link_leads_only_to_their_own_folder,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(the_queue_for_a_stuck_disk_is_bounded, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(a_hung_collector_delays_neither_storing_nor_the_end,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(wrong_usage_names_the_flag, set_up, tear_down),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
