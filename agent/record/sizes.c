#include "agent/record/sizes.h"

#include "base/clock.h"
#include "base/mem.h"

#define SAMPLE_BYTES 512 // Beside the stack copy: registers and a deep call chain.
#define EXEC_BYTES_PER_SECOND (2 * (int64_t)MIB) // Some 3,000 execs.
#define USUAL_RING (512 * (int64_t)KIB) // What the kernel lets anybody lock.
#define MAX_RING (16 * (int64_t)MIB)
#define MAX_BURST_RINGS (256 * (int64_t)MIB) // Of all CPUs. They are locked, burst or not.
#define BURST_RING_TIME (400 * MILLISECOND)

int64_t sizes_per_second(int64_t period, int64_t stack_bytes, size_t cpus)
{
	return (stack_bytes + SAMPLE_BYTES) * SECOND / period * (int64_t)cpus +
	       EXEC_BYTES_PER_SECOND;
}

int64_t sizes_shortest_period(int64_t ring, int64_t stack_bytes)
{
	return (stack_bytes + SAMPLE_BYTES) * BURST_RING_TIME / ring;
}

struct sizes sizes_choose(int64_t period, int64_t burst_period, int64_t stack_bytes, size_t cpus,
			  int64_t budget, int64_t free_bytes)
{
	int64_t each_cpu = (stack_bytes + SAMPLE_BYTES) * SECOND / period;
	int64_t all_cpus = each_cpu * (int64_t)cpus;
	struct sizes sizes = { USUAL_RING, budget };
	// perf wakes when a ring is half full, so this leaves it a quarter of a second to come.
	while (sizes.ring < each_cpu / 2 && sizes.ring < MAX_RING)
		sizes.ring *= 2;
	sizes.usual_ring = sizes.ring;
	// Rings cannot grow later, and perf may write them all out at once.
	int64_t together =
		MIN(MIN(MAX_BURST_RINGS, free_bytes / 3), budget ? 2 * budget : INT64_MAX);
	int64_t largest = MIN(together / (int64_t)cpus, MAX_RING);
	while (burst_period && sizes_shortest_period(sizes.ring, stack_bytes) > burst_period &&
	       2 * sizes.ring <= largest)
		sizes.ring *= 2;
	int64_t least = MAX(4 * (int64_t)MIB, sizes.ring / 2 * (int64_t)cpus);
	if (!budget)
		sizes.budget = MIN(MAX(2 * all_cpus, least), 256 * (int64_t)MIB);
	// There must be room for the largest live file and the largest backlog together.
	sizes.budget = MIN(sizes.budget, free_bytes / (2 * SIZES_MAX_BUDGETS + 4));
	// One pass over the rings must never take a file from its budget to its limit.
	sizes.limit = MAX(SIZES_MAX_BUDGETS * sizes.budget,
			  sizes.budget + 2 * sizes.ring * (int64_t)cpus);
	return sizes;
}
