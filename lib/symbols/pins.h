// Files held from the moment that they are mapped, because by the time perf's file is folded a
// short process, its binary or its container may be gone. Any thread may call these.
#pragma once

#include "symbols/locate.h"

struct pins;

struct pin_stats {
	uint64_t held; // Now.
	uint64_t escaped; // Mappings whose file was gone, or that a full table or queue refused.
};

// A pin is let go `keep` nanoseconds after it was last asked for. It holds at most PINS_MAX
// descriptors, so raise RLIMIT_NOFILE first.
#define PINS_MAX 8192
struct pins *pins_create(int64_t keep, struct error *err);
void pins_destroy(struct pins *pins); // Accepts NULL.

// Never blocks: the file is found on another thread. It ignores claims that name no file.
// Returns whether the file was new.
bool pins_request(struct pins *pins, const struct file_claim *claim, const struct witness *witness);

// Keeps the pin of a file that is still mapped. False if there is none, and room to request one.
bool pins_renew(struct pins *pins, const struct file_claim *claim);

// Lets go of the pins whose time is up. Call it after renewing.
void pins_expire(struct pins *pins);

// The file, if it is pinned and has not been written to since `time`. The caller closes out->fd.
bool pins_find(struct pins *pins, const struct file_claim *claim, int64_t time,
	       struct located *out);

struct opener *pins_opener(struct pins *pins); // For others to share.

struct pin_stats pins_stats(struct pins *pins);
