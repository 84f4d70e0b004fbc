// What a live fold learned of each sampled address, saved so that a replay needs none of the files.
// A note holds from its time on, until another speaks of the same address.
#pragma once

#include "runtimes/jit/labels.h"
#include "runtimes/runtime.h"

#define REPLAY_MAX_BYTES GIB // Further notes are passed over.

// The notes on one process so far. All zeros is none.
struct noted {
	bool begun;
	struct map digests; // By address.
};

// Saves a note, unless the last on that address said the same.
void notes_write(struct runtime_host *host, struct noted *noted, const struct labels *labels,
		 const struct runtime_sample *sample, uint64_t address, struct sight sight);

// All zeros is an empty one.
struct replay {
	struct strtab bodies;
	VEC(struct waiting_note) waiting;
	size_t next; // Of the waiting.
	uint32_t taken;
	bool unsorted;
	struct map generations; // By pid.
	struct map sights; // By a hash of pid, generation and address: a body's id, plus 1.
};

void replay_deinit(struct replay *replay);
size_t replay_bytes(const struct replay *replay);
void replay_take(struct replay *replay, struct cursor note);
struct sight replay_find(struct replay *replay, struct labels *labels,
			 const struct runtime_sample *sample, uint64_t address);
