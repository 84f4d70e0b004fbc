#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/file.h"
#include "unit.h"

#define SHELL(script)                                                                  \
	((struct child_spec){ "/bin/sh", (const char *[]){ "sh", "-c", script, NULL }, \
			      .fds = { -1, -1, -1 }, .fd_count = 3 })

static pid_t start(struct child_spec spec)
{
	struct error err;
	pid_t pid = child_start(&spec, &err);
	if (pid < 0)
		fail_msg("%s", err.text);
	require(pid > 0);
	return pid;
}

static void expect_ending(pid_t pid, const char *ending)
{
	int status;
	require(child_wait(pid, MINUTE, &status));
	assert_string_equal(child_describe(status).text, ending);
}

// Closes the pipe.
static void expect_output(int ends[2], const char *text)
{
	SCOPED(buf_deinit) struct buf out = { 0 };
	close(ends[1]);
	require(file_read_fd(ends[0], KIB, &out, &(struct error){ 0 }));
	close(ends[0]);
	assert_string_equal(buf_text(&out), text);
}

TEST(a_child_gets_its_own_environment_and_group)
{
	int out[2];
	require(pipe2(out, O_CLOEXEC) == 0);
	setenv("OURS", "ours", 1);
	struct child_spec spec = SHELL("echo $OURS$ITS; read line || exit 3");
	spec.envp = (const char *[]){ "ITS=its", NULL };
	spec.fds[1] = out[1];
	pid_t pid = start(spec);
	assert_int_equal(getpgid(pid), pid);
	expect_output(out, "its\n");
	expect_ending(pid, "exited with status 3");
}

TEST(descriptors_may_trade_places_and_no_other_is_inherited)
{
	int out[2];
	require(pipe2(out, O_CLOEXEC) == 0 && out[1] < CHILD_MAX_FDS - 1);
	SCOPED(fd_release) int stray = dup2(out[0], 9);
	require(stray == 9);
	struct child_spec spec = SHELL("echo moved >&7; test ! -e /proc/$$/fd/9");
	spec.fd_count = CHILD_MAX_FDS;
	for (int i = 0; i < CHILD_MAX_FDS; i++)
		spec.fds[i] = i == 7 ? out[1] : -1; // The pipe's own number is filled first.
	pid_t pid = start(spec);
	expect_output(out, "moved\n");
	expect_ending(pid, "exited with status 0");
}

static int refuse(void *code)
{
	return *(int *)code;
}

TEST(a_failed_start_says_why_and_leaves_no_zombie)
{
	struct error err;
	struct child_spec spec = SHELL("");
	spec.path = "/absent/program";
	assert_int_equal(child_start(&spec, &err), -1);
	assert_string_equal(err.text, "start /absent/program: No such file or directory");
	spec = SHELL("");
	spec.prepare = refuse;
	spec.context = &(int){ EPERM };
	assert_int_equal(child_start(&spec, &err), -1);
	assert_int_equal(err.code, EPERM);
	assert_true(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
}

TEST(signals_that_we_block_or_ignore_reach_it)
{
	sigset_t term;
	sigemptyset(&term);
	sigaddset(&term, SIGTERM);
	sigprocmask(SIG_BLOCK, &term, NULL);
	signal(SIGTERM, SIG_IGN);
	pid_t pid =
		start((struct child_spec){ "/bin/sleep", (const char *[]){ "sleep", "100", NULL },
					   .fds = { -1, -1, -1 }, .fd_count = 3 });
	signal(SIGTERM, SIG_DFL);
	sigprocmask(SIG_UNBLOCK, &term, NULL);
	assert_false(child_wait(pid, 5 * MILLISECOND, &(int){ 0 }));
	kill(pid, SIGTERM);
	expect_ending(pid, "was killed by signal 15 (Terminated)");
}

TEST(a_child_does_not_outlive_its_parent)
{
	int report[2];
	require(pipe2(report, O_CLOEXEC) == 0);
	prctl(PR_SET_CHILD_SUBREAPER, 1); // The orphan becomes ours to wait for.
	pid_t parent = fork(), orphan = -1;
	if (parent == 0) {
		struct child_spec spec = SHELL("exec sleep 100");
		orphan = child_start(&spec, &(struct error){ 0 });
		_exit(write(report[1], &orphan, sizeof(orphan)) < 0);
	}
	close(report[1]);
	require(read(report[0], &orphan, sizeof(orphan)) > 0 && orphan > 0);
	close(report[0]);
	expect_ending(parent, "exited with status 0");
	expect_ending(orphan, "was killed by signal 9 (Killed)");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_child_gets_its_own_environment_and_group),
		cmocka_unit_test(descriptors_may_trade_places_and_no_other_is_inherited),
		cmocka_unit_test(a_failed_start_says_why_and_leaves_no_zombie),
		cmocka_unit_test(signals_that_we_block_or_ignore_reach_it),
		cmocka_unit_test(a_child_does_not_outlive_its_parent),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
