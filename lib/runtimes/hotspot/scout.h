// A JVM must be alive to be read, and a young one may not last until the next fold. So the scout
// asks for folds early, each time that a JVM has lived an eighth longer.
#pragma once

#include "runtimes/runtime.h"

#define HOTSPOT_LIBRARY "/libjvm.so"

bool hotspot_is_library(const char *path);

// As in struct runtime_ops.
void *hotspot_scout_create(const struct scout_host *host);
void hotspot_scout_destroy(void *state);
void hotspot_scout_mapped(void *state, const struct file_claim *claim,
			  const struct witness *witness, uint64_t offset);
