// Adds the series cpu_throttled to a profile.
#include "agent/labels/state.h"
#include "process/cgroups.h"

// Processes that are in one cgroup, both in the hierarchy of samples and in that of quotas.
struct group {
	const char *cpu;
	uint32_t labels;
};

static uint32_t shared_labels(struct profile *profile, uint32_t one, uint32_t other)
{
	struct profile_label shared[PROFILE_MAX_LABELS];
	size_t count, other_count, kept = 0;
	const struct profile_label *labels = profile_labels(profile, one, &count);
	const struct profile_label *others = profile_labels(profile, other, &other_count);
	for (size_t i = 0; i < count; i++)
		for (size_t j = 0; j < other_count; j++)
			if (labels[i].key == others[j].key && labels[i].value == others[j].value)
				shared[kept++] = labels[i];
	return profile_label_set(profile, shared, kept);
}

static const char *cpu_cgroup_of(struct labeller *l, int32_t pid, const char *cgroup,
				 struct arena *arena)
{
	if (!cgroups_use_version_1())
		return cgroup;
	struct traits traits;
	return census_find(l->books.census, pid, arena, &traits) &&
			       strcmp(traits.cgroup, cgroup) == 0
		       ? traits.cpu
		       : NULL;
}

// With version 1, a quota can hold only some of the processes that have these labels. Its own path
// then keeps its series from being taken for theirs.
static uint32_t labels_of(struct profile *profile, const struct group *group)
{
	const char *unit = profile_label_value(profile, group->labels, "unit");
	if ((unit && strstr(group->cpu, unit)) ||
	    profile_label_value(profile, group->labels, "container_id"))
		return group->labels;
	return profile_label_with(profile, group->labels, "cgroup", group->cpu);
}

static void add_series(struct profile *profile, const struct group *group, const point_list *points,
		       int64_t wall_offset)
{
	if (!points->count)
		return;
	uint32_t labels = labels_of(profile, group);
	struct profile_series *series =
		profile_series(profile, "cpu_throttled", "nanoseconds", labels, true);
	if (series->points.count) // Another cgroup, which no label tells from this one.
		return;
	vec_each(point, points)
		vec_push(&series->points,
			 (struct profile_point){ point->time + wall_offset, point->value });
}

void labeller_add_throttling(struct labeller *l, struct profile *profile, int64_t start,
			     int64_t end, int64_t wall_offset)
{
	SCOPED(arena_deinit) struct arena arena = { 0 };
	SCOPED(map_deinit) struct map places = { 0 };
	VEC(struct group) groups = { 0 };
	vec_each(process, &profile->processes) {
		const char *cgroup = profile_label_value(profile, process->labels, "cgroup");
		const char *cpu = cgroup ? cpu_cgroup_of(l, process->pid, cgroup, &arena) : NULL;
		if (!cpu || strcmp(cpu, "/") == 0)
			continue;
		uint64_t key = hash_bytes(cpu, strlen(cpu)) + profile_string(profile, cgroup);
		uint64_t place = map_get(&places, key);
		if (place && place <= groups.count) {
			uint32_t *labels = &groups.items[place - 1].labels;
			*labels = shared_labels(profile, *labels, process->labels);
		} else {
			vec_push(&groups, (struct group){ cpu, process->labels });
			map_put(&places, key, groups.count);
		}
	}
	vec_each(group, &groups) {
		point_list points = { 0 };
		throttles_follow(l->books.throttles, group->cpu, clock_monotonic());
		throttles_report(l->books.throttles, group->cpu, start, end, &points);
		add_series(profile, group, &points, wall_offset);
		vec_free(&points);
	}
	vec_free(&groups);
}

void labeller_close_window(struct labeller *l, int64_t end)
{
	throttles_forget(l->books.throttles, end);
}
