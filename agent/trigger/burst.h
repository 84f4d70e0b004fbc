// Decides how much of a burst is granted. It reads no clock, and times are CLOCK_MONOTONIC.
#pragma once

#include "base/buf.h"

// So that one burst after another cannot keep the rate up.
#define BURST_RESERVE 5 // Longest bursts that can be had in a row.
#define BURST_SHARE 5 // After those, the rate is raised for one part in this many of the time.

// Set the first three, and leave the rest zero.
struct burst_limits {
	int64_t base_hertz, max_hertz, max_length;
	int64_t ring_hertz; // The most that perf's rings are large enough for; 0 if not known.
	int64_t granted_until;
	int64_t repaid_at; // When the reserve will be whole again.
};

struct burst {
	int64_t period, end; // Zeros for none.
};

// If it grants less than was asked for, it appends why to `notice`.
struct burst burst_grant(struct burst_limits *limits, int64_t hertz, int64_t length, int64_t now,
			 struct buf *notice);
// Gives back what was granted beyond `end`, when no burst needs it any more.
void burst_release(struct burst_limits *limits, int64_t end);
