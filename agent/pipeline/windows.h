// Divides time into the windows that become snapshots: half open, contiguous, timed on
// CLOCK_MONOTONIC, and ending where the wall clock is a multiple of the interval.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"

#define WINDOWS_MAX_GAPS 256 // In one window. Further ones lengthen the last.
#define GAP_OPEN INT64_MAX

struct gap {
	int64_t start, end;
	const char *why; // Static.
};

typedef VEC(struct gap) gap_list;

struct window {
	int64_t start, end;
	int64_t wall_offset; // CLOCK_REALTIME less CLOCK_MONOTONIC.
	gap_list gaps; // Its owner frees them.
};

struct windows {
	int64_t interval;
	struct window open; // Its end is the one planned; 0 before windows_begin().
};

// The offset now.
int64_t windows_wall_offset(void);

void windows_begin(struct windows *windows, int64_t start, int64_t wall_offset);
void windows_deinit(struct windows *windows);

// `end` may be GAP_OPEN, until windows_end_gap().
void windows_add_gap(struct windows *windows, int64_t start, int64_t end, const char *why);
void windows_end_gap(struct windows *windows, int64_t end);

// The last planned end at or before `time`, or 0 if there is none. Where several have passed, as
// after a stall, closing there makes them one window.
int64_t windows_last_end(const struct windows *windows, int64_t time);

// How far the wall clock has stepped between two readings of the offset; 0 for mere noise.
int64_t windows_step(int64_t earlier_offset, int64_t later_offset);

// Returns the open window so far, up to `end`.
struct window windows_peek(const struct windows *windows, int64_t end, int64_t wall_offset);
// Returns the open window, ended at `end`, and opens the next.
struct window windows_close(struct windows *windows, int64_t end, int64_t wall_offset);
