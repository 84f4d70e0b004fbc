// Decides when to lower the sampling rate, and when to raise it again. It reads no clock.
#pragma once

#include <stdbool.h>

#include "base/clock.h"

#define GOVERNOR_SPAN (2 * SECOND) // The least time that a measurement covers.
#define GOVERNOR_PATIENCE 3 // Measurements in a row that it takes to act on CPU use.
#define GOVERNOR_MAX_SLOWING 16
#define GOVERNOR_WARM_UP (30 * SECOND) // In which the limit is four times as high.

struct governor {
	int64_t base_period, period;
	const char *reason; // Why the rate is low; NULL at the base rate.
	int64_t time, cpu, behind; // Of the last measurement.
	unsigned measurements, over, under;
	int64_t first_time;
	double use_when_lowered; // In CPUs, at the last halving for CPU use; or 0.
};

struct governor_reading {
	int64_t time;
	int64_t cpu; // Nanoseconds that the agent and all its children have ever used.
	double allowed; // CPUs.
	int64_t behind; // Bytes that wait to be folded, if they are too many; else 0.
};

struct governor governor_start(int64_t base_period);

static inline bool governor_is_due(const struct governor *governor, int64_t now)
{
	return !governor->measurements || now - governor->time >= GOVERNOR_SPAN;
}

// Starts the next measurement at this reading, and judges nothing by the time before it.
static inline void governor_skip(struct governor *governor, struct governor_reading reading)
{
	governor->time = reading.time;
	governor->cpu = reading.cpu;
}

// Returns whether it changed the period.
bool governor_update(struct governor *governor, struct governor_reading reading);
