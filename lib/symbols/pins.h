// Files held open from the moment that they are mapped, because by the time perf's file is folded a
// short process, its binary or its container may be gone. Any thread may call these.
#pragma once

#include <stdint.h>

#include "base/error.h"

struct pins;

// An executable mapping, as an MMAP2 record without a build id gives it.
struct pin_request {
	int32_t pid;
	uint64_t start, end;
	uint32_t major, minor;
	uint64_t inode, generation;
	int64_t time; // CLOCK_MONOTONIC
	const char *path; // Borrowed for the call.
};

struct pin_stats {
	uint64_t held; // Now.
	uint64_t escaped; // Mappings whose file was gone, or that a full table or queue refused.
};

// A pin is let go `keep` nanoseconds after its file was last mapped. It holds at most PINS_MAX
// descriptors, so raise RLIMIT_NOFILE first.
#define PINS_MAX 8192
struct pins *pins_create(int64_t keep, struct error *err);
void pins_destroy(struct pins *pins); // Accepts NULL.

// Never blocks: the file is opened on another thread. It ignores paths that name no file.
void pins_request(struct pins *pins, const struct pin_request *request);

struct pin_stats pins_stats(struct pins *pins);
