// What became of the snapshots for one destination.
#pragma once

#include "base/buf.h"

enum drop_reason {
	DROP_FULL, // The oldest, at the spool's cap.
	DROP_DISK, // It could not be written.
	DROP_DAMAGED,
	DROP_REFUSED,
	DROP_OVERLOAD, // Snapshots came faster than they could be stored.
	DROP_ENCODING,
	DROP_PARTLY_REFUSED,
	DROP_TOO_OLD,
	DROP_REASONS,
};

struct tally {
	const char *destination, *title; // For metrics, and for messages.
	uint64_t delivered, delivered_bytes, failures;
	uint64_t dropped[DROP_REASONS];
	uint64_t waiting, disk_bytes, memory_bytes;
	int64_t delivered_at; // Unix nanoseconds, or 0.
	int64_t next_log[DROP_REASONS]; // Monotonic.
	bool failing;
	bool lost; // One of this run's snapshots was dropped.
};

void tally_delivery(struct tally *tally, size_t bytes);
// Also logs it, at most once a minute for each reason. `detail` may be NULL.
void tally_drop(struct tally *tally, enum drop_reason reason, uint64_t count, const char *detail);

void tally_write_metrics(const struct tally *tallies, size_t count, struct buf *out);
