#include "base/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"

static int arrange_fds(const struct child_spec *spec)
{
	// First move them all out of the way, since a source may be another's target.
	int moved[CHILD_MAX_FDS];
	for (int i = 0; i < spec->fd_count; i++) {
		int from = spec->fds[i] >= 0 ? spec->fds[i] : open("/dev/null", O_RDWR | O_CLOEXEC);
		moved[i] = fcntl(from, F_DUPFD_CLOEXEC, CHILD_MAX_FDS);
		if (moved[i] < 0)
			return errno;
	}
	for (int i = 0; i < spec->fd_count; i++)
		if (dup2(moved[i], i) < 0)
			return errno;
	// Ours are all close-on-exec already; this is for inherited ones and libraries'.
	if (close_range((unsigned)spec->fd_count, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
		for (int fd = spec->fd_count; fd < 4096; fd++)
			fcntl(fd, F_SETFD, FD_CLOEXEC);
	return 0;
}

// Returns only on failure, with an errno value.
static int become_child(const struct child_spec *spec, pid_t parent)
{
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	// Its own group keeps a terminal's Ctrl-C away, so that the parent decides how it ends.
	setpgid(0, 0);
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	prctl(PR_SET_PDEATHSIG, spec->death_signal ? spec->death_signal : SIGKILL);
	if (getppid() != parent)
		return ESRCH;
	int code = arrange_fds(spec);
	if (!code && spec->prepare)
		code = spec->prepare(spec->context);
	if (code)
		return code;
	execve(spec->path, (char *const *)spec->argv,
	       spec->envp ? (char *const *)spec->envp : environ);
	return errno;
}

pid_t child_start(const struct child_spec *spec, struct error *err)
{
	int report[2], code = 0;
	if (pipe2(report, O_CLOEXEC) < 0) {
		error_format(err, errno, "start %s: %m", spec->path);
		return -1;
	}
	pid_t parent = getpid(), pid = fork();
	if (pid == 0) {
		int out = fcntl(report[1], F_DUPFD_CLOEXEC, CHILD_MAX_FDS);
		code = become_child(spec, parent);
		_exit(write(out, &code, sizeof(code)) < 0 ? 126 : 127);
	}
	if (pid < 0)
		code = errno;
	close(report[1]);
	if (pid > 0 && TEMP_FAILURE_RETRY(read(report[0], &code, sizeof(code))) > 0)
		waitpid(pid, NULL, 0);
	close(report[0]);
	if (!code)
		return pid;
	error_format(err, code, "start %s: %s", spec->path, strerror(code));
	return -1;
}

bool child_wait(pid_t pid, int64_t timeout, int *status)
{
	int64_t deadline = clock_monotonic() + timeout;
	for (int64_t pause = 100 * MICROSECOND;; pause = MIN(pause * 2, 10 * MILLISECOND)) {
		pid_t reaped = waitpid(pid, status, WNOHANG);
		if (reaped || clock_monotonic() >= deadline)
			return reaped == pid;
		struct timespec nap = clock_to_timespec(pause);
		nanosleep(&nap, NULL);
	}
}

bool child_ask(const char *const *argv, const char *const *envp, int stream, struct buf *said,
	       struct error *err)
{
	SCOPED(fd_release) int out = memfd_create("answer", MFD_CLOEXEC);
	struct child_spec spec = { argv[0], argv, envp, { -1, -1, -1 }, 3 };
	spec.fds[stream] = out;
	pid_t pid = child_start(&spec, err);
	if (pid < 0)
		return false;
	int status = 0;
	if (!child_wait(pid, 10 * SECOND, &status)) {
		kill(pid, SIGKILL);
		child_wait(pid, SECOND, &status);
		return error_set(err, ETIMEDOUT, "%s %s does not end", argv[0], argv[1]);
	}
	lseek(out, 0, SEEK_SET);
	file_read_fd(out, 4 * MIB, said, err);
	if (!status)
		return true;
	SCOPED(buf_deinit) struct buf line = { 0 };
	text_append_clean(&line, (const char *)said->data, MIN(said->size, 200));
	return error_set(err, ECHILD, "%s %s%s%s", argv[0], child_describe(status).text,
			 line.size ? ": " : "", text_trim(buf_text(&line)));
}

struct child_ending child_describe(int status)
{
	struct child_ending out;
	if (WIFSIGNALED(status))
		snprintf(out.text, sizeof(out.text), "was killed by signal %d (%s)",
			 WTERMSIG(status), strsignal(WTERMSIG(status)));
	else
		snprintf(out.text, sizeof(out.text), "exited with status %d", WEXITSTATUS(status));
	return out;
}
