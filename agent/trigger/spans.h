// The spans that are open, and those that a regular snapshot has yet to list. For any thread. Times
// are CLOCK_MONOTONIC.
#pragma once

#include "profile/profile.h"

#define SPANS_MAX_OPEN 256
#define SPANS_MAX_ENDED 4096 // That wait for their snapshot. Further ones are not listed in it.

struct spans;

struct span {
	char *name, *key;
	int64_t start, end; // The end is INT64_MAX while it is open.
};

struct spans_stats {
	size_t open;
	int64_t earliest; // Start of an open one; INT64_MAX for none.
	uint64_t started, expired;
};

// A span that is still open after `timeout` is taken to be abandoned.
NEVER_NULL struct spans *spans_create(int64_t timeout);
void spans_destroy(struct spans *spans); // Accepts NULL.

// Ends any span that is open under the key. Fails with EBUSY past the limit.
bool spans_start(struct spans *spans, const char *name, const char *key, int64_t now,
		 struct error *err);
// Gives its start and its name, which the caller frees. Fails with ENOENT.
bool spans_stop(struct spans *spans, const char *key, int64_t now, int64_t *start, char **name,
		struct error *err);
// Ends the abandoned ones.
void spans_expire(struct spans *spans, int64_t now);

// Adds those that overlap the profile, widened to whole milliseconds and cut to its window.
void spans_list(struct spans *spans, int64_t wall_offset, struct profile *profile);
// Drops those that ended before `time`.
void spans_forget(struct spans *spans, int64_t time);

struct spans_stats spans_stats(struct spans *spans);
