// Every runtime's folding half as one. See runtimes/runtime.h.
#pragma once

#include "runtimes/runtime.h"

#define RUNTIMES_MAX_NOTES (64 * MIB) // That wait to be saved. Further ones are dropped.

struct runtimes {
	struct runtime_host host;
	void *states[RUNTIME_COUNT];
};

// Fill in the host first. `scouts` may be NULL.
void runtimes_init(struct runtimes *runtimes, struct scouts *scouts);
void runtimes_deinit(struct runtimes *runtimes);

void runtimes_begin_round(struct runtimes *runtimes);
size_t runtimes_bytes(const struct runtimes *runtimes);
bool runtimes_take_record(struct runtimes *runtimes, unsigned kind,
			  const struct runtime_sample *record);
void runtimes_take_notes(struct runtimes *runtimes, struct cursor notes); // As host.notes had them.
enum unwind_advice runtimes_step(struct runtimes *runtimes, const struct runtime_sample *sample,
				 size_t index, struct frame *frame, const struct machine *machine);
void runtimes_rewrite(struct runtimes *runtimes, const struct runtime_sample *sample,
		      struct runtime_stack *stack);
