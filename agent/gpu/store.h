// Readings that wait for a snapshot, and the latest of each series. It does no locking.
#pragma once

#include "agent/gpu/shared.h"
#include "profile/profile.h"

#define GPU_MAX_WAITING_POINTS 262144 // In one series.
#define GPU_MAX_LABELS 8

struct gpu_series {
	struct gpu_series_info info;
	VEC(struct profile_point) waiting; // In CLOCK_MONOTONIC, oldest first.
	struct profile_point latest;
};

// Set the first three, and leave the rest zero.
struct gpu_store {
	int64_t frequent_period, period;
	int64_t span; // How long readings can wait before the oldest are dropped.

	VEC(struct gpu_series) series;
	uint64_t dropped, failed, by_fallback; // Since the start.
	uint64_t dropped_reported;
};

// For one child: the position in the store, from 1, of each series that it declared; 0 if refused.
typedef VEC(uint32_t) gpu_series_ids;

void gpu_store_deinit(struct gpu_store *store);
// Empties a child's ring into the store.
void gpu_store_collect(struct gpu_store *store, struct gpu_shared *shared, gpu_series_ids *ids);
// As gpu_drain().
void gpu_store_drain(struct gpu_store *store, int64_t end, int64_t wall_offset,
		     struct profile *profile);
// As gpu_peek().
void gpu_store_peek(const struct gpu_store *store, int64_t end, int64_t wall_offset,
		    struct profile *profile);
// As gpu_utilization().
bool gpu_store_utilization(const struct gpu_store *store, int64_t now, double *least, double *most);
// Leaves out the series that have had no reading lately.
void gpu_store_write_metrics(const struct gpu_store *store, int64_t now, struct buf *out);
