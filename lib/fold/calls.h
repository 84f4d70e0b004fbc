// Folds the records of traced calls.
#pragma once

#include "fold/fold.h"
#include "perfdata/record.h"

// A sample of it counts calls, and its weight is their time. See docs/gpu-tracing.md.
#define CALLS_EVENT "gpu_api"

struct calls; // Made with the first such record.

// A record of one of the ASSIST_CALL_KINDS. False if it is damaged.
bool calls_fold(struct folder *f, unsigned kind, const struct perf_sample *record, int64_t time);
void calls_hand_over(struct folder *f); // Just before the profile is finished.
void calls_destroy(struct calls *calls); // Accepts NULL.
