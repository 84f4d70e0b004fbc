#include "runtimes/python/roster.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/vec.h"
#include "bpf/assist.h"
#include "runtimes/python/versions.h"

#define SWEEP_AFTER (PYTHON_MAX_IMAGES / 8) // New processes.

bool roster_init(struct roster *roster, const struct assist *assist, struct error *err)
{
	*roster = (struct roster){ assist_map(assist, "python_roster") };
	int layouts = assist_map(assist, "python_layouts");
	for (uint32_t i = 0; i < python_version_count; i++)
		if (bpf_map_update_elem(layouts, &i, &python_versions[i].layout, BPF_ANY) < 0)
			return error_set(err, errno, "give BPF a layout: %m");
	return true;
}

void roster_deinit(struct roster *roster)
{
	map_deinit(&roster->alive);
}

bool roster_add(struct roster *roster, const struct python_image *image,
		const struct python_instance *instance)
{
	struct python_process process = { 0 };
	if (bpf_map_lookup_elem(roster->map, image, &process) < 0) {
		random_bytes(&process.secret, sizeof(process.secret));
		roster->added++;
	}
	size_t at = 0;
	while (at + 1 < PYTHON_MAX_INSTANCES && process.instances[at].runtime != instance->runtime)
		at++;
	memmove(process.instances + 1, process.instances, at * sizeof(*instance));
	process.instances[0] = *instance;
	roster_mark(roster, image);
	if (bpf_map_update_elem(roster->map, image, &process, BPF_ANY) == 0)
		return true;
	log_every(HOUR, LOG_LEVEL_WARNING, "a Python process gets only native stacks: %s",
		  errno == E2BIG ? "there are too many" : strerror(errno));
	roster->added = SWEEP_AFTER;
	return false;
}

bool roster_needs_sweep(const struct roster *roster)
{
	return roster->added >= SWEEP_AFTER;
}

void roster_begin_sweep(struct roster *roster)
{
	roster->sweeping = true;
	roster->added = 0;
}

void roster_mark(struct roster *roster, const struct python_image *image)
{
	if (roster->sweeping)
		map_put(&roster->alive, hash_bytes(image, sizeof(*image)), 1);
}

void roster_end_sweep(struct roster *roster, bool complete)
{
	VEC(struct python_image) gone = { 0 };
	struct python_image image;
	for (const void *last = NULL;
	     complete && bpf_map_get_next_key(roster->map, last, &image) == 0; last = &image)
		if (!map_get(&roster->alive, hash_bytes(&image, sizeof(image))))
			vec_push(&gone, image);
	vec_each(each, &gone)
		bpf_map_delete_elem(roster->map, each);
	vec_free(&gone);
	map_deinit(&roster->alive);
	roster->sweeping = false;
}
