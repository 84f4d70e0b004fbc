// Tells BPF which processes run CPython, from a thread of its own. See runtime_ops.
#pragma once

#include "runtimes/scouts.h"

void *python_scout_create(const struct scout_host *host);
void python_scout_destroy(void *state);
void python_scout_mapped(void *state, const struct file_claim *claim, const struct witness *witness,
			 uint64_t offset);
void python_scout_rescan(void *state);
