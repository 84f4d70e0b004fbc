// How large perf's rings and files may be, for a rate and a machine.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define SIZES_MIN_RING (128 * INT64_C(1024)) // Holds the largest sample.
#define SIZES_MIN_FREE (1024 * INT64_C(1024)) // perf is not started with less room than this.
#define SIZES_MAX_BUDGETS 8 // That the live file may take, as may the files that wait to be folded.

struct sizes {
	int64_t ring; // Bytes for each CPU.
	int64_t budget; // A live file of this size is rotated early.
	int64_t limit; // No file can pass this size.
	int64_t usual_ring; // What would do without bursts.
};

// `burst_period` is the shortest that a burst may ask for, or 0 for none. `budget` is the one asked
// for, or 0 to suit the rate.
struct sizes sizes_choose(int64_t period, int64_t burst_period, int64_t stack_bytes, size_t cpus,
			  int64_t budget, int64_t free_bytes);

// About the most that perf writes in a second.
int64_t sizes_per_second(int64_t period, int64_t stack_bytes, size_t cpus);
// The shortest period at which a burst is safe with such rings.
int64_t sizes_shortest_period(int64_t ring, int64_t stack_bytes);
