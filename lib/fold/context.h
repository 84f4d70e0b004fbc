// What folding needs beyond perf's file: processes that were already running, kernel symbols, the
// clock and the rate. With both saved, any run can be replayed. The schema is proto/context.proto.
//
// A kept recording is a folder of NAME.perf.data files, each after its NAME.context if it has one,
// whose names sort in the order that they were folded.
#pragma once

#include "profile/profile.h"

#define CONTEXT_SUFFIX ".context"
#define CONTEXT_RECORDING_SUFFIX ".perf.data"

struct context_request {
	int64_t wall_offset; // CLOCK_REALTIME less CLOCK_MONOTONIC, now.
	int64_t base_period; // Nanoseconds between samples at the configured rate.
	// Samples older than this CLOCK_MONOTONIC time belong to no window, and are dropped. Set it
	// to the moment of the call that first reads the processes, or after it. 0: no change.
	int64_t begin;
	// From `rate_since` on, the clock event fires every `rate_period` ns, whatever its samples
	// claim (the kernel keeps reporting the old period). 0: no change.
	int64_t rate_since, rate_period;
	bool processes; // Read every process from /proc: at each start of perf, and after a loss.
	bool kernel; // Include kernel symbols and the vdso. Only a kept recording needs them.
	int64_t horizon; // To which the next recording is folded, or 0.
	const struct buf *notes; // From folder_take_notes(), or NULL.
	int64_t waits_since, waits_until; // When off-CPU time was turned on, and off. 0: no change.
	const struct buf *waiting; // From waits_sweep(), or NULL.
	// One whose processes a replay is to label as they are there, and with its own labels; or
	// NULL.
	const struct profile *labelled;
};

// Appends a context of this machine, now. Contexts may be appended to one another.
void context_capture(const struct context_request *request, struct buf *out);

bool context_recognize(const uint8_t *data, size_t size);
