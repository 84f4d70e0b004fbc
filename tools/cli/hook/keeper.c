#include "tools/cli/hook/keeper.h"

#include <dirent.h>
#include <errno.h>
#include <ftw.h>
#include <libgen.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/options.h"
#include "base/text.h"
#include "host/paths.h"

#define AGENT "perfsnap-agent"
#define PATIENCE MINUTE // For the agent to start, and to end.

// Descriptors in the keeper.
enum { FD_ALIVE = 3, FD_REPORT, FD_COUNT };

bool keeper_is_held(const char *folder)
{
	DIR *entries = opendir(folder);
	bool held = false;
	for (const struct dirent *entry; entries && !held && (entry = readdir(entries));) {
		struct stat status;
		held = text_starts_with(entry->d_name, KEEPER_HOLD_PREFIX) &&
		       fstatat(dirfd(entries), entry->d_name, &status, 0) == 0 &&
		       clock_from_timespec(status.st_mtim) > clock_wall();
	}
	if (entries)
		closedir(entries);
	return held;
}

static int remove_entry(const char *path, __attribute__((unused)) const struct stat *status,
			__attribute__((unused)) int type, __attribute__((unused)) struct FTW *place)
{
	remove(path);
	return 0;
}

void keeper_remove_folder(const char *folder)
{
	nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static char *find_agent(struct error *err)
{
	SCOPED(mem_release) char *self = realpath(CHILD_SELF, NULL);
	SCOPED(mem_release) char *sibling = self ? mem_printf("%s/" AGENT, dirname(self)) : NULL;
	char *path = sibling ? paths_program(sibling) : NULL;
	path = path ? path : paths_program(AGENT);
	if (!path)
		error_format(err, ENOENT, AGENT " is neither beside this program nor on the PATH");
	return path;
}

// Settings that shape the recording reach the agent. Those that would make it send, listen or end
// belong to some other agent.
static bool is_passed_on(const char *variable)
{
	static const char *const passed[] = {
		"FREQUENCY=",	    "STACK",   "NO_INLINE=", "INCLUDE=",	"EXCLUDE=",
		"CPU_LIMIT=",	    "PERF",    "RECORDING_", "SYMBOL_MEMORY=",	"HELD_SIZE=",
		"SNAPSHOT_MEMORY=", "NO_GPU=", "GPU_",	     "ROCM_",		"NVML_",
		"ROCPROFILER_",	    "PLUGIN",  "OFF_CPU=",   "NO_GPU_OFF_CPU=", "EVENT=",
	};
	if (!text_starts_with(variable, "PERFSNAP_"))
		return !text_starts_with(variable, "NOTIFY_SOCKET=");
	for (size_t i = 0; i < ARRAY_SIZE(passed); i++)
		if (text_starts_with(variable + strlen("PERFSNAP_"), passed[i]))
			return true;
	return false;
}

static pid_t start_agent(const char *path, struct error *err)
{
	SCOPED(fd_release) int log = open(KEEPER_LOG, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	// Somebody is measuring, and wants detail more than thrift.
	setenv("PERFSNAP_FREQUENCY", "99", 0);
	setenv("PERFSNAP_CPU_LIMIT", "10", 0);
	text_list envp = { 0 };
	for (char **variable = environ; *variable; variable++)
		if (is_passed_on(*variable))
			vec_push(&envp, *variable);
	vec_push(&envp, NULL);
	// Paths are relative, since the folder's may be too long for a socket.
	const char *const argv[] = { AGENT,	    "--state-dir",    "state", "--socket",
				     KEEPER_SOCKET, "--log-level",    "error", "--max-frequency",
				     "0",	    "--span-timeout", "365d",  NULL };
	struct child_spec spec = { path, argv, envp.items, { -1, -1, log }, 3, SIGTERM };
	pid_t pid = child_start(&spec, err);
	vec_free(&envp);
	return pid;
}

// Sets *agent to 0 if it has ended.
static bool await_agent(pid_t *agent, struct error *err)
{
	int status;
	for (int64_t deadline = clock_monotonic() + PATIENCE; access(KEEPER_SOCKET, F_OK) < 0;) {
		if (clock_monotonic() > deadline)
			return error_set(err, ETIMEDOUT, "it did not begin to record");
		if (!child_wait(*agent, 2 * MILLISECOND, &status))
			continue;
		*agent = 0;
		SCOPED(buf_deinit) struct buf log = { 0 };
		file_read(AT_FDCWD, KEEPER_LOG, MIB, &log, err);
		char *said = text_trim(buf_text(&log)), *cause = strstr(said, "error: ");
		return error_set(err, ECHILD, "%s",
				 cause	 ? cause + strlen("error: ")
				 : *said ? said
					 : child_describe(status).text);
	}
	return true;
}

// Returns with the folder locked.
static void wait_until_unwanted(pid_t *agent)
{
	int dir = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC), status;
	struct pollfd changes = { inotify_init1(IN_CLOEXEC | IN_NONBLOCK), POLLIN };
	inotify_add_watch(changes.fd, ".", IN_DELETE);
	for (;;) {
		flock(dir, LOCK_EX);
		if (*agent > 0 && child_wait(*agent, 0, &status))
			*agent = 0;
		if (*agent <= 0 || !keeper_is_held("."))
			return;
		flock(dir, LOCK_UN);
		char events[4096];
		if (poll(&changes, 1, 1000) > 0 && read(changes.fd, events, sizeof(events)) < 0)
			fd_release(&changes.fd);
	}
}

// A harness that reads the hook's output waits until every copy of the pipe is closed.
static void detach(int alive, int report)
{
	int null = open("/dev/null", O_RDWR);
	int kept[FD_COUNT] = { null, null, null, alive, report };
	for (int fd = 0; fd < FD_COUNT; fd++)
		kept[fd] = fcntl(kept[fd], F_DUPFD, FD_COUNT);
	for (int fd = 0; fd < FD_COUNT; fd++)
		dup2(kept[fd], fd);
	closefrom(FD_COUNT);
	signal(SIGCHLD, SIG_DFL);
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	umask(077);
	prctl(PR_SET_NAME, "perfsnap-keeper");
}

static void keep(const char *folder, const char *program)
{
	struct error err = { 0 };
	pid_t agent = -1;
	if (chdir(folder) < 0)
		error_format(&err, errno, "enter %s: %m", folder);
	else
		agent = start_agent(program, &err);
	if (agent > 0 && await_agent(&agent, &err))
		err.code = 0;
	file_write_fd(FD_REPORT, &err, sizeof(err), &(struct error){ 0 });
	close(FD_REPORT);
	if (agent < 0)
		return; // The hook clears up after a keeper that is gone.
	wait_until_unwanted(&agent);
	int status;
	if (agent > 0 && kill(agent, SIGTERM) == 0 && !child_wait(agent, PATIENCE, &status))
		kill(agent, SIGKILL);
	// The folder may have been cleared away, and another keeper's put in its place.
	struct stat ours, there;
	if (stat(".", &ours) == 0 && lstat(folder, &there) == 0 && ours.st_ino == there.st_ino)
		keeper_remove_folder(folder);
}

bool keeper_start(const char *folder, int alive, struct error *err)
{
	SCOPED(mem_release) char *program = find_agent(err);
	int ends[2];
	if (!program)
		return false;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_set(err, errno, "create a pipe: %m");
	pid_t pid = fork();
	if (pid == 0) {
		setsid();
		detach(alive, ends[1]);
		keep(folder, program);
		_exit(EXIT_SUCCESS);
	}
	error_format(err, ECHILD, "%s", pid < 0 ? strerror(errno) : "its keeper ended");
	close(ends[1]);
	SCOPED(fd_release) int report = ends[0];
	return TEMP_FAILURE_RETRY(read(report, err, sizeof(*err))) > 0 && !err->code;
}
