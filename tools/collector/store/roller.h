// Keeps rollups up to date, from a thread of its own. Any thread may call these.
#pragma once

#include "tools/collector/store/engine.h"

struct roller;

// A bucket is rolled up once it has been over, and quiet, for `delay`; each coarser tier waits for
// twice as much quiet. With 0 there is no thread. NULL means *err is set.
struct roller *roller_create(struct engine *engine, int64_t delay, struct error *err);
void roller_destroy(struct roller *roller); // Accepts NULL.

// This collector has written a snapshot, or may have.
void roller_note(struct roller *roller, int64_t source, int64_t start);

bool roller_sweep(struct roller *roller, int64_t now, struct error *err); // As store_roll_up().
int64_t roller_made(struct roller *roller); // How many rollups it has written.
