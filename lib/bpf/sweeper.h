// Runs sweep.bpf.c, for bpf/waits.c.
#pragma once

#include "bpf/waits.h"

struct sweeper;

// `threads` is the descriptor of the map of that name.
struct sweeper *sweeper_create(const struct assist *assist, int threads, struct error *err);
void sweeper_destroy(struct sweeper *sweeper); // Accepts NULL.

bool sweeper_run(struct sweeper *sweeper, struct waits_sweep *sweep, struct error *err);
