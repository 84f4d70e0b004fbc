// Readings that wait for a snapshot, and the latest of each series. It does no locking.
#pragma once

#include "agent/gpu/gpu.h"
#include "agent/gpu/reading.h"
#include "agent/gpu/roster.h"

// Of each source, so that one which floods costs only its own readings.
#define GPU_MAX_SERIES 2048
#define GPU_MAX_PROCESS_SERIES 8192
#define GPU_MAX_SOURCE_POINTS (2 * MIB)

#define GPU_MAX_WAITING_POINTS 262144 // In one series.

// One source's part in the store. Set the first two, and leave the rest zero.
struct gpu_account {
	const char *title; // For the log.
	uint32_t rank; // Of two sources that give a series, the lower is heard.
	size_t series, process_series, points;
	_Atomic int64_t next_warning;
	// The positions in the roster of the present child's devices. Clear it for a new child.
	struct gpu_positions {
		uint32_t count, items[PERFSNAP_MAX_DEVICES];
	} devices;
};

struct gpu_series {
	struct gpu_reading first; // Its texts are in `text`.
	char *metric; // Its name on /metrics.
	uint64_t key;
	uint32_t gpu; // The position in the roster, from 1; or 0.
	struct gpu_account *payer, *owner; // The source that began it, and the one that is heard.
	bool hidden; // Its process may not be named, so it gains no points.
	int64_t judged; // When that was last asked.
	bool superseded; // Its process has another name or cgroup now, and so another series.
	int64_t period, gap; // What is expected between readings, and what there last was.
	VEC(struct profile_point) waiting; // In CLOCK_MONOTONIC, oldest first.
	struct profile_point latest;
	char text[];
};

// Set the first four, and leave the rest zero.
struct gpu_store {
	int64_t frequent_period, period;
	int64_t span; // How long readings can wait before the oldest are dropped.
	struct gpu_censor censor;

	gpu_roster roster;
	VEC(struct gpu_series *) series;
	struct map by_key; // Those that are not superseded.
	uint64_t dropped, failed, by_fallback; // Since the start.
	uint64_t dropped_reported;
};

void gpu_store_deinit(struct gpu_store *store);
// Empties a child's ring into the store. The account must outlast the store.
void gpu_store_collect(struct gpu_store *store, struct gpu_shared *shared,
		       struct gpu_account *account);
// Forgets the series whose readings have stopped, once none of them waits.
void gpu_store_retire(struct gpu_store *store, int64_t now);
// Whether it has had a reading lately.
bool gpu_series_is_fresh(const struct gpu_store *store, const struct gpu_series *series,
			 int64_t now);
