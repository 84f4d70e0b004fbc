// Which processes and threads exist, and what they have mapped, as a recording goes on.
// Calls come in order of time, which is on the recording's clock.
#pragma once

#include "process/space.h"

#define TABLE_MAX_THREADS 262144
#define TABLE_MAX_MAPPINGS 500000
#define TABLE_KEEP_EXITED SECOND // A thread is still sampled for a moment after its EXIT record.
#define TASK_NAME_BYTES 32

// One program in one process: an exec makes another.
struct process {
	int32_t pid, parent_pid;
	uint64_t serial; // No other has had it in this table.
	char name[TASK_NAME_BYTES]; // That of its main thread; "" while unknown.
	struct space *space;
	struct thread *threads;
	char *cgroup; // As /proc gave it for this process or an ancestor; or NULL.
	int64_t since; // Its fork or exec, or when it was last read from /proc; or 0.
	bool inherited; // It has only been seen to fork. If records were lost, it may have execed.
	bool in_exec; // It has not yet been seen to leave execve().
	bool described; // A record or /proc has told of it, and not only samples.
	bool cgroup_read;
	int64_t looked_up; // When a sample last had it looked for in /proc.
};

struct thread {
	int32_t tid;
	char name[TASK_NAME_BYTES];
	struct process *process;
	struct thread *next, **link; // Among its process's.
	int64_t exited; // 0 while it runs.
	// For the reader to remember what it made of the thread. A new name clears the stamp.
	uint32_t stamp, row;
	uint64_t cgroup_id;
};

struct departure {
	int32_t tid;
	int64_t time;
};

// All zeros is an empty table.
struct table {
	struct map processes, threads; // By pid and by tid.
	VEC(struct departure) departures;
	size_t mappings;
	uint64_t last_serial;
	uint64_t refused; // Threads and mappings beyond the limits.
};

void table_deinit(struct table *table); // Leaves it empty and usable.

static inline struct process *table_process(const struct table *table, int32_t pid)
{
	return map_get_pointer(&table->processes, (uint32_t)pid);
}

// Finds the thread, or adds it and its process. NULL for a negative pid, and at the limit.
struct thread *table_thread(struct table *table, int32_t pid, int32_t tid);

void table_fork(struct table *table, int32_t pid, int32_t tid, int32_t parent_pid,
		int32_t parent_tid, int64_t time);
// Puts a process with no name and no mappings in the place of any with this pid.
struct process *table_replace(struct table *table, int32_t pid, int64_t time);
void table_exec(struct table *table, int32_t pid, const char *name, int64_t time);
void table_rename(struct table *table, int32_t pid, int32_t tid, const char *name);
void table_map(struct table *table, int32_t pid, struct mapping mapping); // Takes the binding.
void table_exit(struct table *table, struct thread *thread, int64_t time);

// Forgets the threads that exited long enough before `time`.
void table_expire(struct table *table, int64_t time);

// A thread of the process that has not exited, for looking in /proc; else its pid.
int32_t table_living_tid(const struct table *table, const struct process *process);
// The nearest ancestor that runs on this machine now, or 0.
int32_t table_living_ancestor(const struct table *table, const struct process *process);
