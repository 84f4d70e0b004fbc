// From perf to profiles: asks for a file after each window, has it folded, and keeps the rate
// within what the agent can afford. For the loop's thread.
#pragma once

#include "agent/pipeline/folding.h"
#include "agent/pipeline/off_cpu.h"

struct pipeline_config {
	struct recorder_config recorder;
	struct folding_config folding; // Less its callback.
	int64_t interval;
	double cpu_limit; // Percent of the machine.
	bool off_cpu; // Record waits all the time.
	bool gpu_off_cpu; // Record those of the jobs that hold GPUs.
};

struct pipeline_hooks {
	void (*perf_started)(void *context); // Each time, before the processes are read.
	void (*began)(void *context); // The first window is open.
	// It takes the profile, and borrows the bytes of its snapshot.
	void (*profile)(void *context, struct profile *profile, const struct buf *snapshot);
	// For each window, and for the open one so far after pipeline_catch_up(). It takes the
	// bytes of the snapshot, of which there may be none.
	void (*encoded)(void *context, const struct window *window, bool closed, struct buf bytes);
	// The last call: after pipeline_finish(), or with *err if perf could not be started at all.
	void (*finished)(void *context, const struct error *err);
	void (*off_cpu_changed)(void *context); // See pipeline_off_cpu().
	void *context;
};

struct pipeline_stats {
	struct recorder_stats recorder;
	struct usage perf;
	struct fold_stats fold;
	struct folding_backlog backlog;
	uint64_t dropped_files, damaged_files, demanded_rotations;
	bool recording; // Into a window.
	bool off_cpu;
};

struct pipeline;

struct pipeline *pipeline_create(const struct pipeline_config *config, struct loop *loop,
				 struct workers *workers, struct pipeline_hooks hooks,
				 struct error *err);
// Accepts NULL. Only before the loop has turned, or once it has finished.
void pipeline_destroy(struct pipeline *pipeline);

// Has hooks.encoded called soon for all up to `time`, a past CLOCK_MONOTONIC time, and closes no
// window for it. While one call is being served others are ignored, so ask again from the hook.
void pipeline_catch_up(struct pipeline *pipeline, int64_t time);

// Has what is recorded so far folded soon, while the processes that it is of are still there.
void pipeline_hurry(struct pipeline *pipeline);

// Samples at least this often, whatever that costs, until it is called with 0.
void pipeline_set_burst(struct pipeline *pipeline, int64_t period);
// Has every process's waits recorded, soon, until it is called with false.
void pipeline_set_off_cpu(struct pipeline *pipeline, bool wanted);
struct off_cpu_status pipeline_off_cpu(const struct pipeline *pipeline);
// Leaves CPU time that was spent on demand out of what the rate is judged by.
void pipeline_excuse(struct pipeline *pipeline, int64_t cpu);

// Has perf end, and records nothing, until it is called with false. The windows go on, as gaps.
void pipeline_set_paused(struct pipeline *pipeline, bool paused);

// Ends the open window now, and makes it the last.
void pipeline_finish(struct pipeline *pipeline);

// The shortest period at which a burst would lose nothing.
int64_t pipeline_shortest_period(const struct pipeline *pipeline);
struct pipeline_stats pipeline_stats(const struct pipeline *pipeline);
