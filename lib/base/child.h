// Child processes that never outlive their parent.
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/buf.h"

// A program that starts itself again in another role gets "--child=ROLE" as its first argument.
#define CHILD_ROLE_FLAG "--child="
#define CHILD_SELF "/proc/self/exe"
#define CHILD_MAX_FDS 8

struct child_spec {
	const char *path; // Not searched for.
	const char *const *argv;
	const char *const *envp; // NULL: ours.
	// fds[i] becomes descriptor i, with -1 for /dev/null. All others are closed.
	int fds[CHILD_MAX_FDS];
	int fd_count; // At least 3.
	int death_signal; // Sent to it when the starting thread ends; 0 means SIGKILL.
	// Runs just before exec, with no signal blocked or ignored, in a process group of its own.
	// It may make only async-signal-safe calls. Returns 0 or an errno value.
	int (*prepare)(void *context);
	void *context;
};

// Returns the pid once exec has succeeded, or -1. The caller reaps it.
pid_t child_start(const struct child_spec *spec, struct error *err);

// Reaps it if it ends within `timeout` nanoseconds. status is as for waitpid().
bool child_wait(pid_t pid, int64_t timeout, int *status);

// Runs argv[0] to its end, for at most 10 s, and appends what it wrote to the descriptor `stream`,
// up to 4 MiB. False unless it succeeded; *err then quotes the start of that.
bool child_ask(const char *const *argv, const char *const *envp, int stream, struct buf *said,
	       struct error *err);

// "exited with status 1" or "was killed by signal 9 (Killed)".
struct child_ending {
	char text[80];
};
struct child_ending child_describe(int status);
