// How a profile holds off-CPU time. See docs/off-cpu.md.
//
// A sample of the event is one wait, or the piece of one that falls in the profile's window. Its
// time is when the piece began, its count how many like waits it stands for, and its weight the
// nanoseconds of them all. The event's period is that of the CPU's samples, so that the two
// compare.
#pragma once

#define WAIT_EVENT "off_cpu"

// Labels of the sample.
#define WAIT_KIND "wait" // One of the four below.
#define WAIT_WAKER "waker" // The name of the process that ended the wait. Timers and devices: none.
#define WAIT_WAKER_PID "waker_pid"
#define WAIT_WAKER_TID "waker_tid"
#define WAIT_BEGAN "wait_began" // On each piece of a wait that has several: Unix nanoseconds.
#define WAIT_OPEN "wait_open" // "1" on each piece but the last.

#define WAIT_SLEEP "sleep"
#define WAIT_UNINTERRUPTIBLE "uninterruptible" // Mostly for a disk.
// These two have a marker as their innermost frame: "[run queue]" and "[throttled]".
#define WAIT_RUN_QUEUE "run_queue"
#define WAIT_THROTTLED "throttled"
