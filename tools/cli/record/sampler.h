// A perf that follows some processes and all that they start. It writes its stream to a file in
// memory, so that it never waits for us and no copy of a stack reaches a disk. It ends by itself
// when the last of the processes has.
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "events/choice.h"

struct sampler_spec {
	const char *perf; // Its path.
	const char *pids; // With commas between.
	int64_t period; // Nanoseconds.
	int64_t stack_bytes; // 0 follows frame pointers.
	const struct event_choice *events;
};

struct sampler {
	pid_t pid; // 0 once it has ended.
	int status; // As for waitpid(), once it has.
	int stream; // Its output, in perf's format for pipes.
	int control, answers, messages;
	size_t ring; // Bytes, on each CPU.
};

#define SAMPLER_NONE ((struct sampler){ 0, 0, -1, -1, -1, -1 })

bool sampler_may_see_kernel(void);

// Returns once it is sampling. Call sampler_deinit() even after a failure.
bool sampler_init(struct sampler *sampler, const struct sampler_spec *spec, struct error *err);
void sampler_deinit(struct sampler *sampler);

// Has it write out what its rings hold. It does not wait.
void sampler_flush(struct sampler *sampler);
// Waits at most `timeout`, and less if a signal comes. Returns whether it has ended.
bool sampler_wait(struct sampler *sampler, int64_t timeout);
// Ends it in good order. False, with what it said, if it had failed or does not end.
bool sampler_stop(struct sampler *sampler, struct error *err);
