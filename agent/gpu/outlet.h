// The child's side of struct perfsnap_host: puts what a source gives into shared memory.
#pragma once

#include <pthread.h>

#include "agent/gpu/shared.h"
#include "base/arena.h"
#include "base/map.h"

struct gpu_outlet {
	struct perfsnap_host host; // First, so that its functions can find the rest.
	struct gpu_shared *shared;
	_Atomic bool frequent; // Of the probe being read.

	pthread_mutex_t lock; // Guards the rest, and writing to `shared`.
	struct map processes; // By pid, what /proc said. Forgotten at `processes_end`.
	struct arena process_texts;
	int64_t processes_end;
	struct map warnings; // The hashes of those that were given. Forgotten at `warnings_end`.
	int64_t warnings_end;
};

void gpu_outlet_init(struct gpu_outlet *outlet, struct gpu_shared *shared);
void gpu_outlet_deinit(struct gpu_outlet *outlet);
