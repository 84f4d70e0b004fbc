// Takes hold of a process's files as soon as it makes room for generated code, because by the time
// of the fold the process and its container may be gone. These are the scout's half of runtime_ops.
#pragma once

#include "runtimes/jit/holds.h"
#include "runtimes/scouts.h"

void *jit_scout_create(const struct scout_host *host);
void jit_scout_destroy(void *state);
void jit_scout_mapped(void *state, const struct file_claim *claim, const struct witness *witness,
		      uint64_t offset);
void jit_scout_rescan(void *state);

// Both are borrowed.
struct holds *jit_scout_holds(void *state);
struct opener *jit_scout_opener(void *state);
