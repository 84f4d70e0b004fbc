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

// The rest are for any thread. The caller frees each `char *`, which is NULL if there is none.

enum cgroups_hierarchy { CGROUPS_PERF, CGROUPS_CPU }; // Those that have these controllers.

bool cgroups_use_version_1(void); // For any hierarchy.
const char *cgroups_top(enum cgroups_hierarchy which); // Where all of it is mounted, or NULL.

char *cgroups_read(int32_t pid); // The text of /proc/PID/cgroup.
// The path in that text of a controller of version 1, or with "" of the unified hierarchy.
char *cgroups_line(const char *text, const char *controller);
// A path in that text. It is from the top, even in a cgroup namespace, if the top is mounted.
char *cgroups_path(const char *text, enum cgroups_hierarchy which);
char *cgroups_of_process(int32_t pid); // The same for CGROUPS_PERF, in one step.

// The path from the top for one such as "/../b", as a namespace at `root` gives it.
NEVER_NULL char *cgroups_join(const char *root, const char *path);
