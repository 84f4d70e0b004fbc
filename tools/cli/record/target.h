// What `perfsnap record` profiles: a command that it starts, or a process that is running. There is
// one at a time, since it takes over the signals that ask a program to end.
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/buf.h"

#define TARGET_WAITING_NAME "perfsnap-wait" // That of the command's process until its exec.

struct target {
	pid_t pid;
	bool is_command;
	int gate; // The command starts when this is written to; or -1.
	int report; // Gives errno if its exec fails; or -1.
	bool ended;
	int status; // Once a command has ended: as a shell would give it.
	int64_t end; // CLOCK_MONOTONIC.
};

// The command gets a process, which waits for target_release(). Call it before any thread starts.
// Call target_deinit() even after a failure of either.
bool target_init_command(struct target *target, char **argv, struct error *err);
bool target_init_process(struct target *target, pid_t pid, struct error *err);
void target_deinit(struct target *target); // A command that was not released never runs.

// Appends "12,13": the process, and those of its present descendants that we may look into.
void target_append_pids(const struct target *target, struct buf *out);

// False if the command could not be run: then it has ended, with status 126 or 127.
bool target_release(struct target *target, const char *name, struct error *err);

// Whether the command has ended. It is never true for a process that we did not start.
bool target_has_ended(struct target *target);

// When a signal first asked us to end, on CLOCK_MONOTONIC, or 0. While the command runs, such
// signals are its to answer: the terminal's reach it by themselves, and others are passed on.
int64_t target_interrupted_at(void);
// From here on, they end this program.
void target_restore_signals(void);
