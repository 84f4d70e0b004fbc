// Takes in snapshots: numbers their stacks, packs them, and writes them in batches from a thread of
// its own. Any thread may call these.
#pragma once

#include "tools/collector/store/library.h"
#include "tools/collector/store/roller.h"

struct intake;

// It borrows all four. NULL means *err is set.
struct intake *intake_create(const struct store_config *config, struct engine *engine,
			     struct library *library, struct roller *roller, struct error *err);
void intake_destroy(struct intake *intake); // Accepts NULL. It first writes what is waiting.

// As store_submit().
void intake_submit(struct intake *intake, const struct profile *snapshot, const struct buf *data,
		   int64_t now, store_outcome *done, void *context);

// Lets go of a dictionary that is too old, and gives the lowest id that may still be written to.
int64_t intake_oldest_in_use(struct intake *intake, int64_t now);
