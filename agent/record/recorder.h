// Keeps one perf recording, rotates its file, and replaces it when it fails. For the loop's thread.
// Times are CLOCK_MONOTONIC.
#pragma once

#include <sys/types.h>

#include "base/clock.h"
#include "base/loop.h"
#include "bpf/assist.h"
#include "events/choice.h"
#include "host/usage.h"

// A record may reach perf's file this long after its time.
#define RECORDER_HOLD_BACK (50 * MILLISECOND)

struct recorder_config {
	const char *perf; // Absolute.
	const char *parent_dir; // Of the private recording folder.
	int64_t period; // Nanoseconds between samples.
	int64_t burst_period; // The shortest that will be set, for a while; 0 for no bursts.
	int64_t stack_bytes; // 0 for frame pointers.
	int64_t budget; // Bytes at which the live file is rotated early; 0 to suit the rate.
	int64_t timeout; // For perf to start, rotate or end.
	int64_t memory_limit; // Private bytes at which perf is replaced; 0 to suit its first size.
	struct assist *assist; // To put on each perf's events, or NULL. Borrowed.
	const struct event_choice *events; // To sample beside the clock, or NULL. Borrowed.
};

// Why perf is, or was, not recording.
enum outage {
	OUTAGE_EXITED,
	OUTAGE_STALLED,
	OUTAGE_SILENT,
	OUTAGE_GREW,
	OUTAGE_NEW_CPU,
	OUTAGE_RATE,
	OUTAGE_PAUSED,
	OUTAGE_COUNT
};

extern const char *const outage_names[OUTAGE_COUNT]; // For gaps and metrics.

struct recording {
	int fd; // Of a file with no name. The hook owns it.
	int64_t bytes;
	int64_t horizon; // Every record older than this has now been handed over.
	bool salvaged; // perf did not finish it, so it may end inside a record.
};

// Hooks may call any function below but recorder_destroy().
struct recorder_hooks {
	// A new perf is recording at `period`, as it may have been since `since`.
	void (*started)(void *context, int64_t since, int64_t period);
	void (*rotated)(void *context, struct recording file);
	// Nothing is recorded from `since` until the next call of started, or of this with
	// OUTAGE_PAUSED.
	void (*stopped)(void *context, int64_t since, enum outage why);
	// The last call: after recorder_finish(), or with *err if the first perf did not start.
	void (*finished)(void *context, const struct error *err);
	void *context;
};

struct recorder_stats {
	bool recording;
	bool resting; // It is paused, and perf is gone.
	bool assisted; // By BPF.
	pid_t pid; // 0 for none.
	size_t cpus;
	int64_t period, budget, live_bytes;
	int64_t ring; // Bytes for each CPU; 0 before perf starts.
	int64_t shortest_period; // That the rings are large enough for; 0 before perf starts.
	uint64_t rotations, early_rotations, outages[OUTAGE_COUNT];
};

struct recorder;

// perf starts at the loop's next turn. The config's texts are borrowed.
__attribute__((returns_nonnull)) struct recorder *
recorder_create(const struct recorder_config *config, struct loop *loop,
		struct recorder_hooks hooks);
void recorder_destroy(struct recorder *recorder); // Accepts NULL.

// Asks for the live file. If it returns true, a call of rotated or stopped follows, though maybe
// for an earlier request. False means that no perf is recording.
bool recorder_rotate(struct recorder *recorder);

// Returns true if the running perf took the period at once. Otherwise the next one starts with it.
bool recorder_set_period(struct recorder *recorder, int64_t period);

// Ends perf in good order and starts another.
void recorder_replace(struct recorder *recorder, enum outage why);
// Ends perf in good order, or keeps the first from starting, until it is called with false.
void recorder_set_paused(struct recorder *recorder, bool paused);
// Ends perf in good order, for good.
void recorder_finish(struct recorder *recorder);

struct recorder_stats recorder_stats(const struct recorder *recorder);
// The memory of the current perf, and the CPU time of all so far.
struct usage recorder_usage(const struct recorder *recorder);
