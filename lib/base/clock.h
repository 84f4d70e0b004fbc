// Clocks. Every time and duration in perfsnap is nanoseconds in an int64_t.
#pragma once

#include <stdint.h>
#include <time.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

static inline int64_t clock_from_timespec(struct timespec time)
{
	// Unsigned, because a file's owner can set any time on it.
	return (int64_t)((uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec);
}

static inline struct timespec clock_to_timespec(int64_t ns)
{
	return (struct timespec){ .tv_sec = ns / SECOND, .tv_nsec = ns % SECOND };
}

static inline int64_t clock_read(clockid_t clock)
{
	struct timespec now = { 0 };
	clock_gettime(clock, &now);
	return clock_from_timespec(now);
}

static inline int64_t clock_monotonic(void)
{
	return clock_read(CLOCK_MONOTONIC);
}

static inline int64_t clock_wall(void)
{
	return clock_read(CLOCK_REALTIME);
}

// The next multiple of the period on the monotonic clock. Timers set so share their wake-ups.
static inline int64_t clock_next_beat(int64_t period)
{
	return (clock_monotonic() / period + 1) * period;
}
