// What only /proc tells of a process: its rank, and its cgroups in other hierarchies than that of
// samples. It is kept for a while after the process has gone. Any thread may use it.
#pragma once

#include "agent/labels/rank.h"
#include "base/arena.h"

#define CENSUS_MAX_PROCESSES 32768
#define CENSUS_MAX_BYTES (8 * MIB)
#define CENSUS_MAX_REQUESTS 8192

struct traits {
	const char *cgroup, *cpu; // Its paths for CGROUPS_PERF and CGROUPS_CPU, or "".
	const char *telling; // See place_telling_path(); or "".
	char rank[RANK_BYTES];
};

struct census;

// Borrows `rank_variables`, a list with a NULL at its end.
struct census *census_create(const char *const *rank_variables, int64_t retention,
			     struct error *err);
void census_destroy(struct census *census); // Accepts NULL.

// These three never block.
void census_forget(struct census *census, int32_t pid); // Its pid is a new process's.
void census_request(struct census *census, int32_t pid); // To be read anew, if it lasts a moment.
bool census_find(struct census *census, int32_t pid, struct arena *arena, struct traits *out);

// Reads a process that is not known, and with `again` the cgroups of one that is. Returns whether
// it is known. Its rank comes a little later.
bool census_read(struct census *census, int32_t pid, bool again);
// Waits for the ranks that census_read() has asked for since the last call. For one thread.
void census_await_ranks(struct census *census, int64_t deadline);

// Serves the requests, calling `visit` for each, and drops what has expired. For one thread.
void census_tend(struct census *census, int64_t now,
		 void (*visit)(void *context, const struct traits *traits), void *context);
