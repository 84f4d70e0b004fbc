// Turns the recording of waits on and off, and sweeps for open ones, on a worker of its own. For
// the loop's thread. Times are CLOCK_MONOTONIC.
#pragma once

#include "agent/gpu/gpu.h"
#include "base/loop.h"
#include "bpf/waits.h"

struct off_cpu;

struct off_cpu_hooks {
	// What the folder must be told, as in fold/context.h. It takes the records.
	void (*news)(void *context, int64_t since, int64_t until, struct buf records);
	void (*changed)(void *context); // The status has.
	void *context;
};

struct off_cpu_status {
	bool on;
	int64_t on_since; // 0 unless it is on for every process, and the open waits have been
			  // found.
	const char *problem; // Why they are not, though wanted; or NULL.
	const char *flaw; // Why the last sweep failed; or NULL.
	int64_t sweeping_since; // 0 unless a sweep is running, or waits to.
	bool idle; // It is off, and nothing is in hand.
};

// The assist is borrowed, and may be NULL.
struct off_cpu *off_cpu_create(const struct assist *assist, struct loop *loop,
			       struct off_cpu_hooks hooks, struct error *err);
void off_cpu_destroy(struct off_cpu *off_cpu); // Accepts NULL. Only while it is idle.

// For the jobs of `holders` (see jobs.h), or with NULL for every process. It may be called again to
// change that. `attached` is whether BPF is on perf's events. After a failure it tries again only
// once it has been stopped.
void off_cpu_start(struct off_cpu *off_cpu, struct waits_config config, const gpu_pid_list *holders,
		   bool attached);
void off_cpu_stop(struct off_cpu *off_cpu);

// A profile will end about now; or the open window will at `time`.
void off_cpu_sweep(struct off_cpu *off_cpu);
void off_cpu_plan_sweep(struct off_cpu *off_cpu, int64_t time);
// Records have been lost, so the next planned sweep announces every open wait anew.
void off_cpu_note_loss(struct off_cpu *off_cpu);

struct off_cpu_status off_cpu_status(const struct off_cpu *off_cpu);
