// The agent's own metrics: totals over its snapshots, and the state of recording and folding.
#pragma once

#include "agent/pipeline/pipeline.h"
#include "symbols/pins.h"

#define TOTALS_MAX_NAMES 32

struct named_totals {
	size_t count;
	struct {
		char name[48];
		double total;
	} items[TOTALS_MAX_NAMES]; // Further names are left out.
};

// All zeros is an empty one.
struct totals {
	uint64_t snapshots, samples;
	int64_t last_end; // Unix nanoseconds.
	int64_t helpers_cpu;
	struct named_totals losses, gap_seconds;
};

void totals_add(struct totals *totals, const struct profile *profile);

// Appends Prometheus text.
void totals_write_metrics(struct totals *totals, const struct pipeline_stats *pipeline,
			  struct pin_stats pins, struct buf *out);
