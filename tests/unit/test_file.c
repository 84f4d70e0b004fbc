#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/file.h"
#include "temp_folder.h"
#include "unit.h"

static void assert_holds(const char *path, const char *text)
{
	SCOPED(buf_deinit) struct buf read = { 0 };
	require(file_read(AT_FDCWD, path, KIB, &read, &(struct error){ 0 }));
	assert_string_equal(buf_text(&read), text);
}

static mode_t mode_of(const char *path)
{
	struct stat status;
	require(lstat(path, &status) == 0);
	return status.st_mode & 07777;
}

TEST(reading_appends_up_to_the_limit)
{
	struct error err;
	SCOPED(buf_deinit) struct buf out = { 0 };
	temp_folder_write("f", "ab\r\n");
	require(file_read(AT_FDCWD, "f", 4, &out, &err));
	require(file_read_text("f", 4, &out, &err));
	assert_string_equal(buf_text(&out), "ab\r\nab\n");
	assert_false(file_read(AT_FDCWD, "f", 3, &out, &err));
	assert_int_equal(err.code, EFBIG);
	assert_string_equal(err.text, "read f: larger than the limit of 3B");
}

TEST(reading_names_the_path_and_the_cause)
{
	static const struct {
		const char *path, *message;
	} cases[] = {
		{ "absent", "open absent: No such file or directory" },
		{ ".", "read .: Is a directory" },
		{ "/dev/zero", "read /dev/zero: larger than the limit of 1MiB" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct error err;
		SCOPED(buf_deinit) struct buf out = { 0 };
		assert_false(file_read(AT_FDCWD, cases[i].path, MIB, &out, &err));
		assert_string_equal(err.text, cases[i].message);
	}
}

TEST(publishing_follows_no_link_and_leaves_no_draft)
{
	struct error err;
	SCOPED(fd_release) int dir = open(".", O_RDONLY | O_CLOEXEC);
	temp_folder_write("other", "untouched");
	require(symlink("other", "f") == 0 && symlink("other", ".f.tmp") == 0);
	require(file_publish(dir, "f", "new", 3, 0600, true, &err));
	assert_holds("f", "new");
	assert_holds("other", "untouched");
	assert_int_equal(mode_of("f"), 0600);
	assert_int_equal(temp_folder_count(".*.tmp"), 0);
}

TEST(publishing_keeps_the_old_file_when_a_write_fails)
{
	struct error err;
	struct rlimit usual;
	temp_folder_write("f", "old");
	signal(SIGXFSZ, SIG_IGN);
	require(getrlimit(RLIMIT_FSIZE, &usual) == 0);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 4, usual.rlim_max });
	bool published = file_publish(AT_FDCWD, "f", "too long", 8, 0600, false, &err);
	setrlimit(RLIMIT_FSIZE, &usual);
	assert_false(published);
	assert_string_equal(err.text, "write f: File too large");
	assert_holds("f", "old");
	assert_int_equal(temp_folder_count(".*.tmp"), 0);
}

TEST(only_the_last_folder_gets_the_mode)
{
	struct error err;
	umask(022);
	require(file_make_dirs("a//b/c//", 0700, &err));
	assert_int_equal(mode_of("a/b"), 0755);
	assert_int_equal(mode_of("a/b/c"), 0700);
	assert_true(file_make_dirs("a/b/c", 0700, &err));
}

TEST(a_file_is_not_taken_for_a_folder)
{
	struct error err;
	temp_folder_write("f", "");
	assert_false(file_make_dirs("f", 0700, &err));
	assert_contains(err.text, "f must be a folder");
	assert_false(file_make_dirs("f/below", 0700, &err));
	assert_string_equal(err.text, "create folder f/below: Not a directory");
}

TEST(a_private_folder_is_made_or_tightened)
{
	require(mkdir("loose", 0755) == 0);
	static const char *const paths[] = { "new/state", "loose/" };
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		SCOPED(fd_release) int fd = file_open_private_dir(paths[i], &(struct error){ 0 });
		assert_true(fd >= 0);
		assert_int_equal(mode_of(paths[i]), 0700);
	}
}

TEST(a_folder_that_serves_others_is_not_closed_to_them)
{
	static const struct {
		mode_t folder, inside, after;
	} cases[] = { { 0755, 0644, 0755 }, { 0777, 0644, 0755 }, { 0755, 0600, 0700 } };
	require(mkdir("used", 0700) == 0);
	temp_folder_write("used/f", "");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		require(chmod("used", cases[i].folder) == 0);
		require(chmod("used/f", cases[i].inside) == 0);
		SCOPED(fd_release) int fd = file_open_private_dir("used", &(struct error){ 0 });
		assert_true(fd >= 0);
		assert_int_equal(mode_of("used"), cases[i].after);
	}
}

TEST(the_first_folder_that_cannot_be_made_is_named)
{
	struct error err;
	temp_folder_write("f", "");
	assert_false(file_make_dirs("f/a/b/c", 0700, &err));
	assert_string_equal(err.text, "create folder f/a: Not a directory");
}

TEST(a_closed_standard_descriptor_is_not_handed_out)
{
	SCOPED(fd_release) int saved = dup(STDERR_FILENO);
	close(STDERR_FILENO);
	file_reserve_standard_fds();
	int fd = open("f", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	ssize_t wrote = write(STDERR_FILENO, "x", 1);
	close(fd);
	dup2(saved, STDERR_FILENO);
	assert_true(fd > STDERR_FILENO);
	assert_int_equal(wrote, -1);
}

TEST(a_private_folder_is_no_link_and_is_not_shared)
{
	static const struct {
		const char *path, *message;
	} cases[] = {
		{ "link", "symbolic link" },
		{ "link/", "symbolic link" },
		{ "shared", "shared by all users" },
	};
	require(mkdir("shared", 0700) == 0 && chmod("shared", 01777) == 0);
	require(mkdir("real", 0700) == 0 && symlink("real", "link") == 0);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct error err;
		assert_int_equal(file_open_private_dir(cases[i].path, &err), -1);
		assert_contains(err.text, cases[i].message);
	}
	assert_int_equal(mode_of("shared"), 01777);
}

TEST(a_private_folder_is_not_another_users)
{
	struct error err;
	require(mkdir("theirs", 0700) == 0);
	if (chown("theirs", geteuid() + 1, (gid_t)-1) < 0) {
		print_message("needs root, to give a folder away\n");
		skip();
	}
	assert_int_equal(file_open_private_dir("theirs", &err), -1);
	assert_contains(err.text, "belongs to user");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(reading_appends_up_to_the_limit, temp_folder_enter,
						temp_folder_leave),
		cmocka_unit_test_setup_teardown(reading_names_the_path_and_the_cause,
						temp_folder_enter, temp_folder_leave),
		cmocka_unit_test_setup_teardown(publishing_follows_no_link_and_leaves_no_draft,
						temp_folder_enter, temp_folder_leave),
		cmocka_unit_test_setup_teardown(publishing_keeps_the_old_file_when_a_write_fails,
						temp_folder_enter, temp_folder_leave),
		cmocka_unit_test_setup_teardown(only_the_last_folder_gets_the_mode,
						temp_folder_enter, temp_folder_leave),
		cmocka_unit_test_setup_teardown(a_file_is_not_taken_for_a_folder, temp_folder_enter,
						temp_folder_leave),
		cmocka_unit_test_setup_teardown(a_private_folder_is_made_or_tightened,
						temp_folder_enter, temp_folder_leave),
		cmocka_unit_test_setup_teardown(a_folder_that_serves_others_is_not_closed_to_them,
						temp_folder_enter, temp_folder_leave),
		cmocka_unit_test_setup_teardown(the_first_folder_that_cannot_be_made_is_named,
						temp_folder_enter, temp_folder_leave),
		cmocka_unit_test_setup_teardown(a_closed_standard_descriptor_is_not_handed_out,
						temp_folder_enter, temp_folder_leave),
		cmocka_unit_test_setup_teardown(a_private_folder_is_no_link_and_is_not_shared,
						temp_folder_enter, temp_folder_leave),
		cmocka_unit_test_setup_teardown(a_private_folder_is_not_another_users,
						temp_folder_enter, temp_folder_leave),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
