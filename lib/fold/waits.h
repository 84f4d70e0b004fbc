// Turns the records of bpf/waits_format.h into the samples of profile/waits.h.
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "perfdata/record.h"
#include "profile/profile.h"

#define WAITS_MAX_OPEN 262144
#define WAITS_MAX_NEWS_BYTES (256 * MIB)

struct folder;

// What a context said, until the records reach its time.
struct wait_news {
	int64_t time;
	uint64_t number; // To keep their order.
	uint8_t *record; // Or NULL, for a start or a stop.
	bool start;
};

// All zeros to begin with.
struct wait_book {
	bool on; // In the open profile, at some time.
	int64_t until; // When they were stopped; 0 while they are recorded.
	int64_t last_cut;
	int64_t last_end; // Of a piece in the open profile.
	struct map open; // By tid: struct open_wait.
	struct map ended; // By tid: the start of its last wait, of which a sweep may yet tell.
	VEC(struct wait_news) news; // The earliest is last.
	size_t news_bytes;
	uint64_t news_count;
	bool news_sorted;
};

void waits_deinit(struct wait_book *book);

// These take what fold/context.h describes. False if the records are damaged.
void waits_add_switch(struct folder *f, int64_t time, bool start);
bool waits_add_swept(struct folder *f, struct cursor records);
// Applies what contexts have said of the time up to then.
void waits_advance(struct folder *f, int64_t time);

// One of the ASSIST_WAIT_KINDS. False if it is damaged.
bool waits_fold(struct folder *f, unsigned kind, const struct perf_sample *record, int64_t time);
// The thread was seen on a CPU.
void waits_note_running(struct folder *f, int32_t tid, int64_t time);
// Call it when the table has taken in a reading of /proc, which began at that time.
void waits_retire_unlisted(struct folder *f, int64_t scan_time);
// Ends every wait, since no more is known of them.
void waits_stop(struct folder *f, int64_t time);

// Call it once the queue has been drained up to `end`. Folds the queued waits that began by then.
void waits_look_ahead(struct folder *f, int64_t end);
// Adds a piece of each open wait, up to `end`. Unless `for_good`, the caller takes them out again.
void waits_add_open(struct folder *f, int64_t end, bool for_good);
// Call it when f->profile has replaced `old`.
void waits_carry_over(struct folder *f, const struct profile *old);
