// A profile encoded for one destination. Destinations that need the same bytes share the work.
#pragma once

#include "agent/export/receiver.h"

#define DROPPED_SNAPSHOTS_LOSS "dropped_snapshots"

// Set the profile, and any bytes that are at hand with their function. Free the bytes afterwards.
struct encoding {
	struct profile *profile; // Borrowed.
	encode_function *encode; // That made the bytes; NULL while there are none.
	uint64_t reports; // How many dropped snapshots the bytes tell of.
	struct buf bytes;
};

// Fills in the bytes. A regular snapshot tells of the `unreported` dropped ones as a loss; a copy,
// which is left out of totals, does not.
bool encoding_make(struct encoding *encoding, encode_function *encode, uint64_t unreported,
		   struct error *err);
