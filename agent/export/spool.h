// The snapshots that wait for one destination, already encoded for it: on disk, or in memory while
// the disk fails. It decides which goes next and which is dropped. For one thread at a time.
#pragma once

#include "agent/export/tally.h"

#define SPOOL_MAX_MEMORY (8 * MIB) // The newest snapshot is held even if it is larger.

struct spool;

struct spool_rules {
	const char *name, *title; // As in struct receiver. They are borrowed.
	uint64_t cap; // Bytes.
	int64_t max_age; // From a snapshot's start, by the wall clock. 0 is no limit.
	bool oldest_first;
};

// Keeps its files in spool/NAME under state_dir, which is borrowed.
struct spool *spool_create(int state_dir, struct spool_rules rules, struct error *err);
void spool_destroy(struct spool *spool); // Accepts NULL.

// Dropped snapshots that no waiting or delivered one tells of.
uint64_t spool_unreported(const struct spool *spool);
// Adds a body that tells of `reports` of those. If it is dropped in turn, they are unreported
// again. `time` is its snapshot's start.
void spool_put(struct spool *spool, const struct buf *body, uint64_t reports, int64_t time);
// Counts snapshots that were lost on their way here.
void spool_count_lost(struct spool *spool, enum drop_reason reason, uint64_t count,
		      const char *detail);
// Moves to disk as much as it can of what waits in memory.
void spool_flush(struct spool *spool);

// A copy of a waiting snapshot, on its way out.
struct parcel {
	struct buf file; // The caller's to free.
	const uint8_t *body; // Within file.
	size_t size;
	int64_t time;
	bool suspect; // It has failed before, and others have got through since.
};

enum verdict {
	VERDICT_DELIVERED,
	VERDICT_REFUSED, // For good.
	VERDICT_PARTLY_REFUSED, // Likewise, but the rest was taken.
	VERDICT_UNAVAILABLE, // Any snapshot would have failed.
	VERDICT_FAILED, // This snapshot may be the cause, so others get their turn.
};

// Gives the snapshot whose turn it is, which stays safe from the cap until spool_settle().
// One may be out at a time. If none is due, *due is when one will be, or INT64_MAX. Times are
// monotonic.
bool spool_claim(struct spool *spool, int64_t now, struct parcel *parcel, int64_t *due);
// Puts a smaller body in the place of the one that is out, once the server has the rest.
void spool_replace(struct spool *spool, const struct buf *body, int64_t time);
void spool_settle(struct spool *spool, enum verdict verdict, const char *detail, int64_t now);

struct tally spool_tally(const struct spool *spool);
