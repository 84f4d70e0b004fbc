// One `perf record` process: its command line, its pipes and its events. Nothing here waits for it.
#pragma once

#include <sys/types.h>

#include "base/buf.h"
#include "base/loop.h"
#include "events/choice.h"
#include "host/usage.h"

struct perf_spec {
	const char *path;
	int dir; // It writes SCRATCH_LIVE_NAME here. Borrowed.
	int64_t period; // Nanoseconds between samples on each CPU.
	int64_t stack_bytes; // Of user stack in each sample; 0 for frame pointers.
	int64_t ring_bytes; // For each CPU; a power of two.
	int64_t file_limit; // perf fails rather than let a file pass this size.
	const struct event_choice *events; // To sample beside the clock; or NULL.
};

struct perf;

// `changed` is called whenever perf answers, prints or closes its pipes, and may destroy it.
struct perf *perf_start(const struct perf_spec *spec, struct loop *loop,
			void (*changed)(void *context), void *context, struct error *err);
// Accepts NULL. Kills it if it still runs, and then waits a moment to reap it.
void perf_destroy(struct perf *perf);

pid_t perf_pid(const struct perf *perf); // 0 once it is reaped.
struct usage perf_usage(const struct perf *perf);
// Whether it has answered a ping. Until then it is not recording, and drops signals.
bool perf_is_ready(const struct perf *perf);
// Whether it has closed its pipes, which it does only as it ends.
bool perf_is_ending(const struct perf *perf);
// Reaps it if it can. `status` is as for waitpid(), and may be NULL.
bool perf_has_ended(struct perf *perf, int *status);
// The last things that it printed, other than routine ones, on one line.
const char *perf_complaint(const struct perf *perf);
// Whether it said that its rings pass the limit on locked memory.
bool perf_was_refused_rings(const struct perf *perf);

void perf_signal(struct perf *perf, int signal);
// Wakes it, since a signal that came while it was busy can otherwise wait indefinitely.
void perf_ping(struct perf *perf);
// Changes the period of its clock, and the rate of any further events that have one, which only the
// start of its first file tells apart. It needs Linux 5.6.
bool perf_set_rates(struct perf *perf, const struct buf *file_header, int64_t period,
		    int64_t frequency, struct error *err);
