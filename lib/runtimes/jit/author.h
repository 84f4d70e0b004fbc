// Finds the files in which a process describes its generated code, and judges whether they are its
// own. Descriptors here are O_PATH, as in symbols/locate.h.
#pragma once

#include <sys/types.h>

#include "symbols/locate.h"

enum jit_format { JIT_DUMP, JIT_MAP, JIT_FORMATS };

// Why frames may lack their names. Notes store these numbers, so they never change.
enum jit_problem {
	JIT_FINE,
	JIT_NODE_WITHOUT_FILE,
	JIT_DOTNET_WITHOUT_FILE,
	JIT_NOT_A_FILE,
	JIT_OTHER_OWNER,
	JIT_OWNER_UNKNOWN,
	JIT_STALE,
	JIT_UNREADABLE,
	JIT_DAMAGED,
	JIT_TOO_LARGE,
	JIT_UNTIMED,
	JIT_PROBLEMS,
};

struct author_file {
	int fd; // Or -1.
	bool proven; // The process had it mapped, or open for writing.
	enum jit_problem refusal; // Of what was there instead.
};

// What is known of one process. It outlasts the process, and its container.
struct author {
	int32_t pid;
	int32_t inner_pid; // As the process sees it; 0 until it has been found alive.
	int64_t started; // CLOCK_BOOTTIME
	int64_t clock_offset; // Its CLOCK_MONOTONIC less ours.
	uid_t users[4];
	bool alive; // At the latest search.
	int tmp; // Its /tmp, or -1.
	int memory; // Its /proc/PID/mem, if that was asked for and it is alive; or -1.
	struct author_file files[JIT_FORMATS];
};

// A mapping of jit-PID.dump, by which a runtime tells perf where the file is.
struct author_marker {
	uint64_t start, end, inode;
	char *path; // NULL if there is none.
};

struct author_query {
	int64_t seen; // Unix nanoseconds at which the process had the pid.
	struct author_marker marker;
	bool thorough; // Look among its open files too.
	bool wants_memory;
	// For convert. A file that was made after `ended` is a later process's.
	bool after_the_fact, same_host;
	int64_t ended;
	const char *symfs;
};

struct author author_of(int32_t pid); // One of which nothing is known yet.
struct author author_copy(const struct author *author);
void author_deinit(struct author *author);

// Adds what can be found now. It may block, and so belongs on an opener's thread.
void author_search(struct author *author, const struct author_query *query);
// The opener's lane for that.
uint64_t author_lane(int32_t pid);

// Of a process that was found alive. It touches none of its files.
bool author_is_gone(const struct author *author);
// Unix nanoseconds; 0 if it is not known.
int64_t author_start_time(const struct author *author);

// The pid in a path that ends with "/jit-PID.dump" or "/perf-PID.map", else 0.
int32_t author_pid_in_path(const char *path, enum jit_format format);
