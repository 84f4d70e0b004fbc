#include "agent/labels/place.h"

#include <limits.h>

#include "base/text.h"
#include "process/cgroups.h"

// The forms are "ID", "crio-ID", "docker-ID.scope" and "...slice:cri-containerd:ID".
static const char *container_id_in(const char *name)
{
	size_t end = strlen(name) - (text_ends_with(name, ".scope") ? strlen(".scope") : 0);
	if (end < CONTAINER_ID_DIGITS)
		return NULL;
	const char *id = name + end - CONTAINER_ID_DIGITS;
	bool whole = strspn(id, "0123456789abcdef") == CONTAINER_ID_DIGITS &&
		     (id == name || id[-1] == '-' || id[-1] == ':');
	return whole ? id : NULL;
}

// At the limit the last is used again, so that the outermost and the innermost are both there.
static struct level *add_level(struct place *place)
{
	place->level_count = MIN(place->level_count + 1, PLACE_MAX_LEVELS);
	struct level *level = &place->levels[place->level_count - 1];
	*level = (struct level){ 0 };
	return level;
}

static void take_container(struct place *place, const char *id)
{
	struct level *level = place->level_count ? &place->levels[place->level_count - 1] : NULL;
	if (!level || *level->container_id)
		level = add_level(place);
	memcpy(level->container_id, id, CONTAINER_ID_DIGITS);
}

static void take_slurm_job(struct place *place, const char *name)
{
	const char *number = text_starts_with(name, "job_") ? name + strlen("job_") : "";
	size_t digits = strspn(number, "0123456789");
	if (digits && digits < sizeof(place->slurm_job) && !number[digits] && !*place->slurm_job)
		memcpy(place->slurm_job, number, digits);
}

// `part` starts with its slash.
static void take_part(struct place *place, const char *part, bool under_slurm)
{
	const char *name = part + 1, *id = container_id_in(name);
	char uid[POD_UID_BYTES];
	if (pod_uid_of(part, uid))
		memcpy(add_level(place)->pod_uid, uid, sizeof(uid));
	if (id && !strstr(name, "-conmon-")) // That is the monitor beside a container.
		take_container(place, id);
	else if (text_starts_with(name, "lxc.payload.") && !*place->lxc_name)
		text_copy(place->lxc_name, sizeof(place->lxc_name), name + strlen("lxc.payload."));
	else if (!id && (text_ends_with(name, ".service") || text_ends_with(name, ".scope")))
		text_copy(place->unit, sizeof(place->unit), name);
	else if (under_slurm)
		take_slurm_job(place, name);
}

void place_parse(const char *path, struct place *out)
{
	*out = (struct place){ 0 };
	bool under_slurm = false;
	for (const char *at = path, *end; *at == '/'; at = end) {
		end = strchrnul(at + 1, '/');
		char part[1 + NAME_MAX + 1];
		if ((size_t)(end - at) >= sizeof(part))
			continue;
		text_copy(part, (size_t)(end - at) + 1, at);
		take_part(out, part, under_slurm);
		under_slurm |= text_starts_with(part, "/slurm") ||
			       text_ends_with(part, "slurmstepd.scope");
	}
	if (place_is_contained(out) || *out->slurm_job)
		*out->unit = 0;
}

const struct level *place_innermost(const struct place *place)
{
	for (size_t i = place->level_count; i--;)
		if (*place->levels[i].pod_uid)
			return &place->levels[i];
	return place->level_count ? &place->levels[place->level_count - 1] : NULL;
}

char *place_telling_path(const char *text)
{
	// Only the first two have every unit. Others may stop at one above it.
	static const char *const controllers[] = { "name=systemd", "",	     "perf_event",
						   "freezer",	   "cpuset", "cpu" };
	char *best = NULL;
	int best_worth = 0;
	for (size_t i = 0; i < ARRAY_SIZE(controllers); i++) {
		char *path = cgroups_line(text, controllers[i]);
		struct place place;
		place_parse(path ? path : "", &place);
		int worth = 4 * place_is_contained(&place) + 2 * !!*place.slurm_job +
			    (*place.unit && i < 2);
		free(worth > best_worth ? best : path);
		best = worth > best_worth ? path : best;
		best_worth = MAX(best_worth, worth);
	}
	return best;
}
