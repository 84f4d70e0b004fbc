// A profile by thread: each one's waits and CPU samples in order of time, and the jobs that its
// process is in. docs/waiting.md defines a job.
#pragma once

#include "profile/waiting.h"

#define TASKS_MAX_GENERATIONS 64 // Further ancestors are not looked at.

// All the rows of one pid on one host. Row 0 is none.
struct task_process {
	uint32_t row; // In the profile: that of its latest sample.
	int64_t latest;
	uint32_t host, parent;
	uint32_t family; // Shared by the children of one parent that have one name and cgroup.
	uint32_t job; // The family that heads its own job. A process is also in its ancestors'.
};

struct task_run {
	const struct profile_sample **items;
	size_t count;
};

// All the rows of one tid on one host. Row 0 is none.
struct task {
	uint32_t process;
	struct task_run waits, running, others; // The second is of the CPU's event.
};

struct tasks {
	const struct profile *profile;
	VEC(struct task) list;
	VEC(struct task_process) processes;
	uint32_t waits_event, cpu_event;
	size_t families; // Their ids are below this.
	uint32_t *of_thread; // For each of the profile's threads; 0 for one without samples.
	struct map by_tid;
	const struct profile_sample **sorted;
};

// Borrows the profile, whose samples and threads must not change until tasks_deinit().
void tasks_init(struct tasks *tasks, const struct profile *profile);
void tasks_deinit(struct tasks *tasks);

// The task that ended a wait; 0 if none did, or if it has no samples.
uint32_t tasks_waker(const struct tasks *tasks, const struct profile_sample *wait);

// The position of the run's first sample at or after `time`.
size_t task_run_seek(const struct task_run *run, int64_t time);
