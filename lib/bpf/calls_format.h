// The records of traced calls. See perfdata/assist_format.h: this layout too is read for ever.
//
// Calls are counted in the kernel, in a tally for each thread, function and place that calls it. A
// record empties one tally, and may bring a stack. Calls that have none share the tally's latest.
#pragma once

#include "perfdata/assist_format.h"

#define CALLS_FUNCTION_BYTES 88
#define CALLS_KERNEL_BYTES 1024

enum calls_kind {
	CALLS_COUNTS = ASSIST_CALL_KINDS, // With no stack. Any thread may have written it.
	CALLS_BEGAN, // With the stack of a call at its start. The call's time comes later.
	CALLS_ENDED, // With that of a long call at its end, which stands for no other.
	CALLS_DROPPED, // Its period counts calls that found no tally.
};

enum calls_section {
	CALLS_REPORT = ASSIST_CALL_SECTIONS, // A struct calls_report.
	CALLS_KERNEL_NAME, // Text that ends in a NUL, as the process gave it.
};

struct calls_counts {
	__u64 begun, timed;
	__u64 nanoseconds; // Of the timed ones, less the traced calls that they made.
};

struct calls_origin {
	__u64 tally; // Differs for each.
	__u64 cgroup;
	__u32 pid, tid;
	__u64 caller; // The return address, or 0.
	__u64 stubs[2]; // Addresses at which the host's stub of a launched kernel may begin, or 0.
	char function[CALLS_FUNCTION_BYTES];
};

struct calls_report {
	struct calls_origin origin;
	struct calls_counts earlier;
	struct calls_counts own; // Of this record's stack.
};
