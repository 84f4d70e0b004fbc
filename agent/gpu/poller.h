// The child's side: asks one source for its readings, and writes them to shared memory.
#pragma once

#include "agent/gpu/shared.h"

// Runs until SIGTERM, and returns an exit status.
int gpu_poll(const struct gpu_source_ops *ops, struct gpu_shared *shared);
