// The records of waits, within perfdata/assist_format.h. This layout is read for ever: fields may
// be added at the end, and none redefined. Times are CLOCK_MONOTONIC.
#pragma once

#include "perfdata/assist_format.h"

// Each has the section below, which says whose wait it is.
enum waits_kind {
	WAITS_BEGIN = ASSIST_WAIT_KINDS, // A wait that is open, with its stacks.
	WAITS_END, // The end of one of those.
	WAITS_WHOLE, // A wait that is over and had no WAITS_BEGIN, with its stacks.
};

#define WAITS_SECTION ASSIST_WAIT_SECTIONS

enum waits_flag {
	WAITS_UNINTERRUPTIBLE = 1,
	WAITS_THROTTLED = 2, // When the thread was last seen ready to run.
};

// A thread sleeps until it is woken, may then be throttled, and then queues for a CPU.
struct waits_record {
	__u64 began;
	__u64 woken; // 0 while it sleeps; `began` if it did not.
	__u64 ended; // 0 while it is open.
	__u32 flags; // enum waits_flag
	__u32 waker_pid, waker_tid; // 0 for none.
	__u32 pid, tid;
	__u32 unused;
	__u64 throttled; // How long, once it has ended.
	// How many waits its sleep stands for, and how many the rest of it. Either may be 0.
	__u64 sleeps, delays;
	char waker[16];
};
