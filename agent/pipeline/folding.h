// The queue between the event loop and the folder. Steps are carried out in order, one at a time,
// on a worker. Every function here is for the loop's thread, and times are CLOCK_MONOTONIC.
#pragma once

#include "agent/pipeline/windows.h"
#include "agent/record/recorder.h"
#include "base/options.h"
#include "base/workers.h"
#include "fold/fold.h"

enum step_kind {
	STEP_PERF, // A new perf records at `period` from `since` on: read the processes.
	STEP_BEGIN, // The first window starts at `since`.
	STEP_RATE, // Samples are `period` apart from `since` on.
	STEP_WAITS, // Off-CPU time is on from `since`, or off from `until`; or there are `waiting`.
	STEP_FILE, // Fold `file` up to its horizon.
	STEP_CUT, // Make a profile of `window`.
	STEP_PEEK, // Encode `window`, which is the open one so far, and leave it open.
};

// The queue takes the descriptor, the gaps, the records and the notices.
struct step {
	enum step_kind kind;
	int64_t since, period;
	struct recording file;
	bool after_loss; // A file before this one was dropped.
	struct window window;
	size_t cpus;
	char *notice, *waits_notice; // Or NULL.
	int64_t until;
	struct buf waiting;

	// Results.
	struct profile *profile; // Of a cut.
	struct buf encoded; // Of a cut or a peek, as a snapshot. Empty if that failed.
	int64_t cpu; // That the step took.
	uint64_t samples, waits; // That it folded.
	bool damaged;
	struct fold_stats stats;
};

// All that the pointers lead to is borrowed, and does not change.
struct folding_config {
	struct fold_options fold;
	int64_t base_period;
	const char *keep_dir; // Or NULL.
	int64_t keep_cap;
	const char *host;
	const text_list *labels; // KEY=VALUE
	const text_list *notices; // For every snapshot.
	const struct filter *filter;
	struct labeller *labeller;
	struct gpu *gpu;
	struct spans *spans;
	// Called after each step. It owns step->profile and step->encoded.
	void (*done)(void *context, const struct step *step);
	void *context;
};

struct folding_backlog {
	size_t steps; // The one in progress included.
	int64_t bytes;
	int64_t running_since; // Of that one; 0 for none.
};

struct folding;

struct folding *folding_create(const struct folding_config *config, struct workers *workers,
			       struct error *err);
void folding_destroy(struct folding *folding); // Accepts NULL. Only with no backlog.

void folding_add(struct folding *folding, struct step step); // The caller bounds the backlog.
struct folding_backlog folding_backlog(const struct folding *folding);

// Gives a profile the labels of the machine: `host`, and `labels` (KEY=VALUE).
void folding_label_machine(struct profile *profile, const char *host, const text_list *labels);
