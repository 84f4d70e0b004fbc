// Records the waits of what `perfsnap record` profiles.
#pragma once

#include "bpf/waits.h"
#include "tools/cli/record/tail.h"

// `pids` has commas between. NULL means that *err is set.
struct waits *record_waits_start(const struct assist *assist, const char *pids, int64_t period,
				 size_t ring, struct error *err);

// Tells the tail of the waits that are open now. It takes each one's stacks anew, since the process
// may only now be known to be Python.
void record_waits_sweep(struct waits *waits, struct tail *tail);
