// Threads for the system calls that a hung mount can block for ever.
//
// Jobs of one lane, which is usually a device, run one at a time. So a hung mount holds one thread,
// and once a job has run for OPENER_PATIENCE its lane refuses more until it returns.
#pragma once

#include <stdint.h>

#include "base/clock.h"
#include "base/error.h"

#define OPENER_THREADS 4
#define OPENER_MAX_JOBS 8192
#define OPENER_PATIENCE (2 * SECOND)

struct opener; // Any thread may use it.

struct opener_job {
	void (*run)(struct opener_job *job);
	// Frees a job that nobody waits for, whether or not it ran.
	void (*discard)(struct opener_job *job);
	uint64_t lane;
	bool cleans_up; // It is never refused. Its submitter bounds how many there are.

	// The opener's own.
	bool awaited, finished;
	struct opener_job *next;
};

struct opener *opener_create(struct error *err);
// Accepts NULL. False if a job is still blocked, so that what it refers to must not be freed.
bool opener_destroy(struct opener *opener);

// Takes the job. False if it was refused, and so discarded.
bool opener_submit(struct opener *opener, struct opener_job *job);

// Runs the job ahead of the submitted ones. True: it ran, and is the caller's again. False: it was
// refused or did not end in time, and the opener discards it.
bool opener_call(struct opener *opener, struct opener_job *job);
