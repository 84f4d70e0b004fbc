// From perf to profiles: asks for a file after each window, has it folded, and keeps the rate
// within what the agent can afford. For the loop's thread.
#pragma once

#include "agent/pipeline/folding.h"

struct pipeline_config {
	struct recorder_config recorder;
	struct folding_config folding; // Less its callback.
	int64_t interval;
	double cpu_limit; // Percent of the machine.
};

struct pipeline_hooks {
	void (*perf_started)(void *context); // Each time, before the processes are read.
	void (*began)(void *context); // The first window is open.
	void (*profile)(void *context, struct profile *profile); // Which it takes.
	// The last call: after pipeline_finish(), or with *err if perf could not be started at all.
	void (*finished)(void *context, const struct error *err);
	void *context;
};

struct pipeline_stats {
	struct recorder_stats recorder;
	struct usage perf;
	struct fold_stats fold;
	struct folding_backlog backlog;
	uint64_t dropped_files, damaged_files;
	bool recording; // Into a window.
};

struct pipeline;

struct pipeline *pipeline_create(const struct pipeline_config *config, struct loop *loop,
				 struct workers *workers, struct pipeline_hooks hooks,
				 struct error *err);
// Accepts NULL. Only before the loop has turned, or once it has finished.
void pipeline_destroy(struct pipeline *pipeline);

// Ends the open window now, and makes it the last.
void pipeline_finish(struct pipeline *pipeline);

struct pipeline_stats pipeline_stats(const struct pipeline *pipeline);
