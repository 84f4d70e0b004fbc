// Reads the gauges that the --snapshot-when rules name, and takes their snapshots. For the loop's
// thread.
#pragma once

#include "agent/gpu/gpu.h"
#include "agent/trigger/service.h"

struct lookout;

// Everything is borrowed.
NEVER_NULL struct lookout *lookout_create(const struct config *config, struct loop *loop,
					  struct gpu *gpu, struct trigger *trigger);
void lookout_destroy(struct lookout *lookout); // Accepts NULL.

// Appends Prometheus text. Accepts NULL.
void lookout_write_metrics(const struct lookout *lookout, struct buf *out);
