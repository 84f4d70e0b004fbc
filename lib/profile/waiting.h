// A sample of the event in waits.h, read as a stretch of time.
#pragma once

#include "base/clock.h"
#include "profile/profile.h"
#include "profile/waits.h"

// A label of a piece whose later pieces a view has left out: the Unix nanoseconds until which the
// wait is known to have lasted.
#define WAIT_REACHED "wait_reached"

#define WAIT_NO_EVENT UINT32_MAX
#define WAIT_ROUNDING MILLISECOND // A snapshot moves a time back by less than this.
#define WAIT_LOOK_AHEAD MINUTE // How far past a range a store is read for the ends of its waits.

// The position of the waits' event, or WAIT_NO_EVENT.
uint32_t wait_event(const struct profile *profile);

// The same, but also WAIT_NO_EVENT where waits have been added up and so have no times or lengths.
uint32_t wait_timed_event(const struct profile *profile);

// Of one of the waits that the sample stands for.
static inline int64_t wait_length(const struct profile_sample *wait)
{
	return wait->weight > 0 && wait->count ? (int64_t)((uint64_t)wait->weight / wait->count)
					       : 0;
}

static inline int64_t wait_end(const struct profile_sample *wait)
{
	int64_t end;
	return __builtin_add_overflow(wait->time, wait_length(wait), &end) ? INT64_MAX : end;
}

// What lies in [start, end), which must be within the wait. Adjoining parts add up to the whole.
struct profile_sample wait_part(const struct profile_sample *wait, int64_t start, int64_t end);

// Whether a label only places a piece in its wait, and so means nothing in a sum.
bool wait_label_is_of_piece(const char *key);

// The time in such a label, or `usual`.
int64_t wait_label_time(const struct profile *profile, uint32_t labels, const char *key,
			int64_t usual);

// The set without those labels.
uint32_t wait_lasting_labels(struct profile *profile, uint32_t labels);

// The set with one of them as given.
uint32_t wait_label_with_time(struct profile *profile, uint32_t labels, const char *key,
			      int64_t time);
