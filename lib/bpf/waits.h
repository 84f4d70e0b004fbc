// Our BPF programs on the scheduler, which write waits into perf's rings. See docs/off-cpu.md.
// Every call here may block for a while. For one thread at a time; times are CLOCK_MONOTONIC.
#pragma once

#include "base/buf.h"
#include "bpf/assist.h"

struct waits;

struct waits_config {
	int64_t period; // Of the CPU's samples.
	int64_t ring_bytes; // Of perf's on each CPU, which they share.
	size_t max_pids; // For waits_choose().
};

// The assist must be attached, and outlive the result. NULL means that *err is set.
struct waits *waits_create(const struct assist *assist, const struct waits_config *config,
			   struct error *err);
void waits_destroy(struct waits *waits); // Accepts NULL.

// Watches these processes, or with NULL every one, and all that they go on to start. It watches
// none until this is called, and goes on watching those of an earlier call.
bool waits_choose(struct waits *waits, const pid_t *pids, size_t count, struct error *err);

struct waits_sweep {
	int64_t before; // Only waits that began before this.
	size_t max_bytes; // It stops after so many.
	bool again; // Also waits that have been announced, since those records may be lost.

	// Results.
	struct buf records; // For fold/context.h. The caller frees them, even after a failure.
	bool more; // It stopped at max_bytes.
};

// Announces the waits that are open, and of which perf's file says nothing yet. Call it after
// waits_choose(), and wherever a profile will end. It gives up on memory that takes seconds to
// read.
bool waits_sweep(struct waits *waits, struct waits_sweep *sweep, struct error *err);
