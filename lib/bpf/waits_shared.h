// What bpf/waits.c and its programs tell each other.
#pragma once

#include <linux/types.h>

#define WAITS_SETTINGS_SECTION ".rodata.waits"
#define WAITS_ORDER_SECTION ".data.order"

#define WAITS_LANES 6 // Each CPU has so many budgets: see waits.bpf.c.
#define WAITS_LEAST_COST 4096 // Bytes that even the smallest record counts for.
#define WAITS_EVERYONE 0 // As a key of the map `pids`.

struct waits_settings {
	__u64 period; // A wait this long is always a candidate, and a shorter one in proportion.
	__u64 follow_every; // How often one thread may have a wait followed from its start.
	__u64 byte_time; // Nanoseconds in which a lane earns one byte.
	__u64 grace; // Nanoseconds of debt that a lane may run up freely.
};

// For one pass of sweep.bpf.c.
struct waits_order {
	__u64 before; // Later waits are left alone.
	__u32 round; // Waits that were announced in an earlier one are announced again.
	__u32 last_pass; // A thread whose memory is locked is then taken without it.
};

// The iterator's output for each thread. Its records are in the ring `swept`.
struct waits_swept {
	__u64 began; // 0 if it was left for the last pass.
	__u64 cgroup;
	__u32 pid, tid;
};
