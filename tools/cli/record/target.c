#include "tools/cli/record/target.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/map.h"
#include "base/vec.h"

#define MAX_PROCESSES 8192 // Their list must fit in one argument.

static const int ending_signals[] = { SIGINT, SIGQUIT, SIGTERM, SIGHUP };

static struct sigaction saved[ARRAY_SIZE(ending_signals)];
static _Atomic pid_t running; // The command, until it is reaped.
static _Atomic int64_t interrupted_at, exited_at;

static void on_ending_signal(int number, siginfo_t *info, __attribute__((unused)) void *context)
{
	int code = errno;
	pid_t pid = running;
	if ((!pid || exited_at) && !interrupted_at)
		interrupted_at = clock_monotonic();
	else if (pid && (info->si_code != SI_KERNEL || number == SIGHUP) && info->si_pid != pid)
		kill(pid, number);
	errno = code;
}

// Folding may keep us from looking for a while.
static void on_child(__attribute__((unused)) int number, siginfo_t *info,
		     __attribute__((unused)) void *context)
{
	if (info->si_pid == running)
		exited_at = clock_monotonic();
}

static void take_signals(void)
{
	struct sigaction action = { .sa_sigaction = on_ending_signal,
				    .sa_flags = SA_SIGINFO | SA_RESTART | SA_NOCLDSTOP };
	for (size_t i = 0; i < ARRAY_SIZE(ending_signals); i++)
		if (sigaction(ending_signals[i], NULL, &saved[i]) == 0 &&
		    saved[i].sa_handler != SIG_IGN) // As under nohup.
			sigaction(ending_signals[i], &action, NULL);
	action.sa_sigaction = on_child;
	sigaction(SIGCHLD, &action, NULL);
}

void target_restore_signals(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(ending_signals); i++)
		sigaction(ending_signals[i], &saved[i], NULL);
}

int64_t target_interrupted_at(void)
{
	return interrupted_at;
}

static void become_command(char **argv, int gate, int report)
{
	signal(SIGPIPE, SIG_DFL);
	signal(SIGXFSZ, SIG_DFL);
	prctl(PR_SET_NAME, TARGET_WAITING_NAME);
	char go;
	if (write(report, "", 1) != 1 || TEMP_FAILURE_RETRY(read(gate, &go, 1)) != 1)
		_exit(EXIT_FAILURE);
	execvp(argv[0], argv);
	int code = errno;
	file_write_fd(report, &code, sizeof(code), &(struct error){ 0 });
	_exit(code == ENOENT ? 127 : 126);
}

bool target_init_command(struct target *target, char **argv, struct error *err)
{
	*target = (struct target){ .is_command = true, .gate = -1, .report = -1 };
	int gate[2], report[2];
	if (pipe2(gate, O_CLOEXEC) < 0)
		return error_set(err, errno, "create a pipe: %m");
	target->gate = gate[1];
	SCOPED(fd_release) int their_gate = gate[0];
	if (pipe2(report, O_CLOEXEC) < 0)
		return error_set(err, errno, "create a pipe: %m");
	target->report = report[0];
	SCOPED(fd_release) int their_report = report[1];
	target->pid = fork();
	if (target->pid == 0) {
		close(target->gate);
		become_command(argv, their_gate, their_report);
	}
	if (target->pid < 0)
		return error_set(err, errno, "start a process: %m");
	fd_release(&their_report);
	running = target->pid;
	take_signals();
	char named;
	return TEMP_FAILURE_RETRY(read(target->report, &named, 1)) == 1 ||
	       error_set(err, ECHILD, "the command's process ended before it was started");
}

static bool may_inspect(pid_t pid)
{
	SCOPED(mem_release) char *path = mem_printf("/proc/%d/maps", pid);
	SCOPED(fd_release) int fd = open(path, O_RDONLY | O_CLOEXEC);
	return fd >= 0;
}

bool target_init_process(struct target *target, pid_t pid, struct error *err)
{
	*target = (struct target){ pid, .gate = -1, .report = -1 };
	if (!may_inspect(pid))
		return errno == ENOENT ? error_set(err, ESRCH, "there is no process %d", pid)
				       : error_set(err, errno,
						   "user %u may not profile process %d; use sudo",
						   geteuid(), pid);
	take_signals();
	return true;
}

void target_deinit(struct target *target)
{
	bool waiting = target->gate >= 0 && target->pid > 0;
	fd_release(&target->gate);
	fd_release(&target->report);
	if (waiting) {
		running = 0;
		TEMP_FAILURE_RETRY(waitpid(target->pid, NULL, 0));
	}
}

// 0 if it is gone.
static pid_t parent_of(pid_t pid)
{
	SCOPED(mem_release) char *path = mem_printf("/proc/%d/stat", pid);
	SCOPED(buf_deinit) struct buf stat = { 0 };
	file_read(AT_FDCWD, path, 4 * KIB, &stat, &(struct error){ 0 });
	const char *rest = strrchr(buf_text(&stat), ')'); // ") S 123"
	return rest && strlen(rest) > 4 && rest[2] != 'Z' ? (pid_t)strtol(rest + 4, NULL, 10) : 0;
}

static bool descends_from(const struct map *parents, uint64_t pid, pid_t ancestor)
{
	// Pids that were used again during the listing could make a circle.
	for (size_t steps = 0; pid && pid != (uint64_t)getpid() && steps < parents->count;
	     steps++) {
		pid = map_get(parents, pid);
		if (pid == (uint64_t)ancestor)
			return true;
	}
	return false;
}

void target_append_pids(const struct target *target, struct buf *out)
{
	buf_printf(out, "%d", target->pid);
	DIR *entries = target->is_command ? NULL : opendir("/proc");
	if (!entries)
		return;
	SCOPED(map_deinit) struct map parents = { 0 };
	for (const struct dirent *entry; (entry = readdir(entries));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10),
		      parent = pid ? parent_of(pid) : 0;
		if (parent > 0)
			map_put(&parents, (uint64_t)pid, (uint64_t)parent);
	}
	closedir(entries);
	size_t count = 1;
	map_each(slot, &parents)
		if (descends_from(&parents, slot->key, target->pid) &&
		    may_inspect((pid_t)slot->key) && count++ < MAX_PROCESSES)
			buf_printf(out, ",%d", (pid_t)slot->key);
}

static bool reap(struct target *target, int options)
{
	siginfo_t info = { 0 };
	if (TEMP_FAILURE_RETRY(
		    waitid(P_PID, (id_t)target->pid, &info, WEXITED | WNOWAIT | options)) < 0 ||
	    !info.si_pid)
		return false;
	running = 0; // Before its pid can become another's.
	waitpid(target->pid, NULL, 0);
	target->ended = true;
	target->status = info.si_status + (info.si_code == CLD_EXITED ? 0 : 128);
	target->end = exited_at ? exited_at : clock_monotonic();
	return true;
}

bool target_release(struct target *target, const char *name, struct error *err)
{
	if (!target->is_command)
		return true;
	// If it has been killed, that shows as its status.
	file_write_fd(target->gate, "", 1, err);
	fd_release(&target->gate);
	int code;
	if (TEMP_FAILURE_RETRY(read(target->report, &code, sizeof(code))) <= 0)
		return true;
	reap(target, 0);
	return error_set(err, code, "%s: %s", name,
			 code == ENOENT && !strchr(name, '/') ? "command not found"
							      : strerror(code));
}

bool target_has_ended(struct target *target)
{
	return target->is_command && (target->ended || reap(target, WNOHANG));
}
