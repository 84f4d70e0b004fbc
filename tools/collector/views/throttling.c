#include "tools/collector/views/throttling.h"

#include "profile/span_labels.h"
#include "profile/waits.h"

#define COUNTER "cpu_throttled"
#define EDGE (15 * SECOND) // More than the usual time between readings.
#define LONGEST_SPREAD (5 * MINUTE) // Between readings further apart, nothing is known.

void throttling_deinit(struct throttling *throttling)
{
	vec_each(cgroup, &throttling->cgroups)
		vec_free(&cgroup->points);
	vec_free(&throttling->cgroups);
	strtab_deinit(&throttling->keys);
}

static void append_value(struct buf *key, const char *value)
{
	buf_append(key, value, strlen(value) + 1);
}

static struct throttled_cgroup *cgroup_of(struct throttling *throttling,
					  const struct profile *outline, uint32_t labels)
{
	static const char *const names[] = { THROTTLING_KEYS };
	SCOPED(buf_deinit) struct buf key = { 0 };
	for (size_t i = 0; i < THROTTLING_KEY_COUNT; i++) {
		const char *value = profile_label_value(outline, labels, names[i]);
		append_value(&key, value ? value : "");
	}
	uint32_t id = strtab_add(&throttling->keys, key.data, key.size);
	if (id == throttling->cgroups.count) {
		struct throttled_cgroup cgroup = { { strtab_text(&throttling->keys, id) } };
		for (size_t i = 1; i < THROTTLING_KEY_COUNT; i++)
			cgroup.values[i] = strchr(cgroup.values[i - 1], 0) + 1;
		vec_push(&throttling->cgroups, cgroup);
	}
	return &throttling->cgroups.items[id];
}

struct throttled_cgroup *throttling_find(struct throttling *throttling,
					 const char *const values[THROTTLING_KEY_COUNT])
{
	SCOPED(buf_deinit) struct buf key = { 0 };
	// Its bits say which of the last two values to do without.
	for (unsigned without = 0; without < 4; without++) {
		key.size = 0;
		for (unsigned i = 0; i < THROTTLING_KEY_COUNT; i++)
			append_value(&key, (without << 2 >> i) & 1 ? "" : values[i]);
		uint32_t id;
		if (strtab_find(&throttling->keys, key.data, key.size, &id))
			return &throttling->cgroups.items[id];
	}
	return NULL;
}

bool throttling_add(void *context, struct profile *outline, struct error *err)
{
	struct throttling *throttling = context;
	vec_each(series, &outline->series) {
		if (strcmp(profile_text(outline, series->name), COUNTER) != 0)
			continue;
		struct throttled_cgroup *cgroup = cgroup_of(throttling, outline, series->labels);
		vec_each(point, &series->points)
			vec_push(&cgroup->points, *point);
		throttling->bytes += series->points.count * sizeof(struct profile_point);
	}
	return query_check(throttling->query, throttling->bytes + strtab_bytes(&throttling->keys),
			   err);
}

bool throttling_add_edges(struct throttling *throttling, struct error *err)
{
	// A counter passes terms about these only beside a sample that does, and there may be none.
	static const char *const of_samples[] = {
		"process",  "pid",	    "thread",	    "tid",	WAIT_KIND,
		WAIT_WAKER, WAIT_WAKER_PID, WAIT_WAKER_TID, SPAN_LABEL, NULL,
	};
	struct query before = *throttling->query;
	SCOPED(mem_release) char *text = selector_text_without(before.view.selector, of_samples);
	SCOPED(selector_release) struct selector *selector = selector_create(text ? text : "", err);
	if (!selector)
		return false;
	before.view.selector = selector;
	struct query after = before;
	before.view.until = before.view.since;
	before.view.since = MAX(before.view.since - EDGE, 1);
	after.view.since = after.view.until;
	after.view.until += EDGE;
	return query_scan_outlines(&before, throttling_add, throttling, err) &&
	       query_scan_outlines(&after, throttling_add, throttling, err);
}

static int compare_points(const void *left, const void *right)
{
	const struct profile_point *a = left, *b = right;
	return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->value, b->value);
}

int64_t *throttling_weights(const struct throttling *throttling, struct throttled_cgroup *cgroup,
			    const struct steps *steps)
{
	const struct view *view = &throttling->query->view;
	SCOPED(mem_release) step_change *row = mem_zeroed(1, steps_row_bytes(steps));
	bool any = false;
	vec_sort(&cgroup->points, compare_points);
	for (size_t i = 1; i < cgroup->points.count; i++) {
		struct profile_point from = cgroup->points.items[i - 1],
				     to = cgroup->points.items[i];
		int64_t start = MAX(from.time, view->since), end = MIN(to.time, view->until);
		// The counter falls when a cgroup is made anew.
		double gain = to.value - from.value;
		if (start >= end || to.time - from.time > LONGEST_SPREAD ||
		    !(gain > 0 && gain < (double)STEPS_LATEST))
			continue;
		step_change part =
			(step_change)(int64_t)gain * (end - start) / (to.time - from.time);
		steps_add(steps, row, start, end, (int64_t)part);
		any = any || part;
	}
	return any ? steps_amounts(steps, row) : NULL;
}
