// The paths of cgroups, by the ids that samples carry. They are those of the hierarchy with the
// perf_event controller, which is the unified one unless version 1 has taken it.
#pragma once

#include "base/intern.h"
#include "base/map.h"

#define CGROUPS_MAX 32768
#define CGROUPS_MAX_BYTES (8 * MIB)

// All zeros is an empty table.
struct cgroups {
	struct map by_id;
	struct strtab paths;
};

void cgroups_deinit(struct cgroups *cgroups); // Leaves it empty and usable.

// Nothing tells of a cgroup's removal, so at a limit the table starts afresh, and returns false.
bool cgroups_add(struct cgroups *cgroups, uint64_t id, const char *path, size_t size);
const char *cgroups_find(const struct cgroups *cgroups, uint64_t id); // Or NULL.

// Visits the cgroups of this machine, up to half of CGROUPS_MAX.
void cgroups_walk(void (*visit)(void *context, uint64_t id, const char *path), void *context);

// The path, for the caller to free; or NULL.
char *cgroups_of_process(int32_t pid);
