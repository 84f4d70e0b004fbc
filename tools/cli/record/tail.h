// Folds perf's stream while it is being written, and frees what has been folded, so that a
// recording can be of any length.
#pragma once

#include "fold/context.h"
#include "fold/fold.h"
#include "profile/view.h"

// With more than this waiting, samples are skipped and counted until folding has caught up.
#define TAIL_MAX_BACKLOG (512 * MIB)

struct tail_spec {
	int stream; // Borrowed, as are the view's pointers.
	int64_t period; // Nanoseconds.
	int64_t wall_offset; // CLOCK_REALTIME less CLOCK_MONOTONIC.
	int64_t begin; // CLOCK_MONOTONIC. What came before is left out.
	struct view view;
	struct pins *pins; // Borrowed, or NULL.
	struct scouts *scouts; // Likewise.
};

struct tail {
	struct folder *folder;
	struct merge *merge;
	int stream;
	int64_t period, wall_offset;
	off_t offset; // Of the first record not yet taken.
	struct buf piece; // The stream's description, and then the records in hand.
	size_t description_bytes;
	bool described;
	uint64_t merged; // Of the folder's samples and waits.
	uint64_t skipped, dropped;
	struct error damage; // The first found; its code is 0 for none.
};

// Call tail_deinit() even after a failure.
bool tail_init(struct tail *tail, const struct tail_spec *spec, struct error *err);
void tail_deinit(struct tail *tail);

// Takes what fold/context.h says of waits, of which `request` need hold nothing else.
void tail_add_context(struct tail *tail, struct context_request request);

// Folds one piece. Returns whether more is waiting.
bool tail_step(struct tail *tail);

// Call it once, when perf has ended. The caller owns the result.
NEVER_NULL struct profile *tail_finish(struct tail *tail);
