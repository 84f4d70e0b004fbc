// A made-up fleet whose services run real recorded stacks. docs/benchmarks.md describes it.
#pragma once

#include "profile/profile.h"

#define MODEL_RATE 49 // Hertz.
#define MODEL_BUSY_CPUS 8 // Of 16.

struct model; // Threads may share it.

// Borrows the recording. Each service has `stacks` distinct ones. NULL means *err is set.
struct model *model_create(const struct profile *recording, unsigned services, unsigned stacks,
			   struct error *err);
void model_destroy(struct model *model); // Accepts NULL.

// What a node did in [start, end). With `coarse`, like samples are added up at its start.
NEVER_NULL struct profile *model_snapshot(struct model *model, unsigned node, int64_t start,
					  int64_t end, bool coarse);

size_t model_stacks_seen(const struct model *model); // Distinct ones, in all its snapshots so far.
