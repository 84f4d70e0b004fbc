// What the path of a cgroup tells of its processes. The path may start with "/..".
#pragma once

#include "base/mem.h"
#include "profile/pod.h"

#define CONTAINER_ID_DIGITS 64
#define PLACE_MAX_LEVELS 4

// A container, a pod, or a container of a pod. Here and below, "" is none.
struct level {
	char pod_uid[POD_UID_BYTES], container_id[CONTAINER_ID_DIGITS + 1];
};

struct place {
	struct level levels[PLACE_MAX_LEVELS]; // Outermost first, as containers may nest.
	size_t level_count;
	char lxc_name[128], unit[256], slurm_job[16];
};

void place_parse(const char *path, struct place *out);

static inline bool place_is_contained(const struct place *place)
{
	return place->level_count || *place->lxc_name;
}

// The innermost pod, or else the innermost container. NULL without either.
const struct level *place_innermost(const struct place *place);

// With version 1, systemd and Slurm leave some hierarchies alone. This gives the path in a text of
// /proc/PID/cgroup that tells most, for the caller to free; or NULL if none tells anything.
char *place_telling_path(const char *text);
