// The child's side: loads one source, and asks it for its readings on schedule.
#pragma once

#include "agent/gpu/outlet.h"

// Runs until SIGTERM, which the caller has blocked, and returns an exit status.
int gpu_poll(const struct perfsnap_source *source, struct gpu_outlet *outlet);
