// Cuts one window out of the history, within a budget of memory. It reads the disk.
#pragma once

#include "agent/trigger/history.h"
#include "profile/selector.h"

#define EXTRACT_HOLE "not_in_history" // The reason of a gap.

// The result is a copy, and its notices say what it lacks. Past `memory` bytes it gives up detail,
// and only then samples. `selector` may be NULL. NULL means *err is set.
struct profile *extract_window(struct history *history, struct history_cursor window,
			       const struct selector *selector, size_t memory, struct error *err);
