// Each event's weight over time.
#include <errno.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/units.h"
#include "profile/waiting.h"
#include "tools/collector/api.h"
#include "tools/collector/json.h"
#include "tools/collector/query.h"

#define DEFAULT_STEPS 300

struct stretch {
	int64_t start, end;
};

struct timeline {
	const struct query *query;
	int64_t start, step;
	size_t steps;
	struct profile *names; // Only its events are used.
	VEC(int64_t *) weights; // For each of those events, one a step.
	// What waits add to each step that they fill, as the change from the step before.
	__int128_t *filling;
	bool by_profile; // Whether the view can be applied to one profile at a time.
	VEC(struct stretch) recorded; // They may overlap, and are in no order.
};

static void add_stretch(struct timeline *t, int64_t start, int64_t end)
{
	if (start >= end)
		return;
	struct stretch *last = t->recorded.count ? &t->recorded.items[t->recorded.count - 1] : NULL;
	if (last && last->start <= start && start <= last->end)
		last->end = MAX(last->end, end);
	else
		vec_push(&t->recorded, (struct stretch){ start, end });
}

static int compare_gaps(const void *left, const void *right)
{
	const struct profile_span *a = left, *b = right;
	return COMPARE(a->start, b->start);
}

// The profile's window less its gaps.
static void add_recorded(struct timeline *t, struct profile *profile)
{
	int64_t from = profile->start;
	vec_sort(&profile->gaps, compare_gaps);
	vec_each(gap, &profile->gaps) {
		add_stretch(t, from, MIN(gap->start, profile->end));
		from = MAX(from, MAX(gap->start, gap->end));
	}
	add_stretch(t, from, profile->end);
}

static int compare_stretches(const void *left, const void *right)
{
	const struct stretch *a = left, *b = right;
	return COMPARE(a->start, b->start);
}

// How much of each step some host recorded. The caller frees it.
static int64_t *coverage(struct timeline *t)
{
	int64_t *covered = mem_zeroed(t->steps, sizeof(*covered));
	int64_t from = t->query->view.since;
	vec_sort(&t->recorded, compare_stretches);
	vec_each(stretch, &t->recorded) {
		for (from = MAX(from, stretch->start); from < stretch->end;) {
			int64_t offset = from - t->start;
			int64_t length = MIN(stretch->end - from, t->step - offset % t->step);
			covered[offset / t->step] += length;
			from += length;
		}
	}
	return covered;
}

static void add_wait(struct timeline *t, int64_t *row, const struct profile_sample *wait)
{
	int64_t end = wait_end(wait);
	size_t first = (size_t)((wait->time - t->start) / t->step);
	size_t last = MIN((size_t)((MAX(end - 1, wait->time) - t->start) / t->step), t->steps - 1);
	int64_t rest = wait->weight;
	if (first < last) {
		int64_t edge = t->start + (int64_t)(first + 1) * t->step;
		int64_t head = wait_part(wait, wait->time, edge).weight;
		int64_t each = first + 1 < last ? (int64_t)wait->count * t->step : 0;
		total_add(&row[first], head);
		t->filling[first + 1] += each;
		t->filling[last] -= each;
		rest -= head + each * (int64_t)(last - first - 1);
	}
	total_add(&row[last], rest);
}

static void fill_in_waits(struct timeline *t)
{
	uint32_t event = wait_event(t->names);
	__int128_t level = 0;
	for (size_t i = 0; event != WAIT_NO_EVENT && i < t->steps; i++) {
		level += t->filling[i];
		total_add(&t->weights.items[event][i], (int64_t)MIN(level, INT64_MAX));
	}
}

static bool add_samples(struct timeline *t, const struct profile *profile, struct error *err)
{
	int64_t *rows[PROFILE_MAX_EVENTS];
	for (size_t i = 0; i < profile->events.count; i++) {
		const struct profile_event *event = &profile->events.items[i];
		uint32_t at = profile_event(t->names, profile_text(profile, event->name),
					    profile_text(profile, event->unit), 0);
		if (at == PROFILE_MAX_EVENTS)
			return error_set(err, EFBIG, "the range has more than %d events", (int)at);
		if (at == t->weights.count)
			vec_push(&t->weights, mem_zeroed(t->steps, sizeof(int64_t)));
		rows[i] = t->weights.items[at];
	}
	uint32_t waits = wait_timed_event(profile);
	vec_each(sample, &profile->samples) {
		if (sample->event == waits)
			add_wait(t, rows[waits], sample);
		else
			total_add(&rows[sample->event][(sample->time - t->start) / t->step],
				  sample->weight);
	}
	return true;
}

static bool add_all_at_once(struct timeline *t, struct error *err)
{
	SCOPED(profile_release) struct profile *profile = query_merge(t->query, err);
	return profile && add_samples(t, profile, err);
}

static bool add_profile(void *context, struct profile *profile, struct error *err)
{
	struct timeline *t = context;
	if (t->by_profile && !add_samples(t, profile, err))
		return false;
	add_recorded(t, profile);
	size_t bytes = t->weights.count * t->steps * sizeof(int64_t) + vec_bytes(&t->recorded);
	return query_check(t->query, bytes, err);
}

static void write_row(const struct timeline *t, const char *key, const int64_t *row,
		      struct buf *out)
{
	buf_printf(out, ",\"%s\":[", key);
	for (size_t i = 0; i < t->steps; i++)
		buf_printf(out, "%s%" PRId64, i ? "," : "", row[i]);
	buf_puts(out, "]");
}

static void write_timeline(struct timeline *t, struct buf *out)
{
	SCOPED(mem_release) int64_t *covered = coverage(t);
	buf_puts(out, "{");
	json_whole(out, "start", t->start);
	json_whole(out, "step", t->step);
	write_row(t, "covered", covered, out);
	buf_puts(out, ",\"events\":[");
	for (size_t i = 0; i < t->weights.count; i++) {
		json_next(out);
		buf_puts(out, "{");
		json_text(out, "name", profile_text(t->names, t->names->events.items[i].name));
		json_text(out, "unit", profile_text(t->names, t->names->events.items[i].unit));
		write_row(t, "weights", t->weights.items[i], out);
		buf_puts(out, "}");
	}
	buf_puts(out, "]}\n");
}

static bool answer(struct query *query, struct server_reply *reply, struct error *err)
{
	struct view *view = &query->view;
	view->until = view->until ? view->until : query->now;
	view->drop_series = true;
	if (view->since >= view->until)
		return error_set(err, EINVAL, "since is in the future");
	struct timeline t = { query };
	t.step = ((view->until - view->since - 1) / DEFAULT_STEPS / SECOND + 1) * SECOND;
	if (!query_step(query, &t.step, err))
		return false;
	t.start = view->since - view->since % t.step;
	t.steps = (size_t)((view->until - t.start - 1) / t.step) + 1;
	if (t.steps > QUERY_MAX_STEPS)
		return error_set(err, EINVAL, "step: %s cuts the range into more than %d parts",
				 units_duration(t.step).text, QUERY_MAX_STEPS);

	t.names = profile_create();
	t.filling = mem_zeroed(t.steps, sizeof(*t.filling));
	t.by_profile = !view_needs_whole_waits(view);
	bool ok = query_scan_outlines(query, add_profile, &t, err) &&
		  (t.by_profile || add_all_at_once(&t, err));
	if (ok) {
		fill_in_waits(&t);
		write_timeline(&t, &reply->body);
	}
	free(t.filling);
	vec_each(row, &t.weights)
		free(*row);
	vec_free(&t.weights);
	vec_free(&t.recorded);
	profile_destroy(t.names);
	return ok;
}

void api_timeline(void *context, const struct server_request *request, struct server_reply *reply)
{
	query_serve(context, request, reply,
		    (const char *[]){ "since", "until", "select", "name", "step", "min_wait",
				      "while_waiting_in", QUERY_GPU_PARAMETERS, NULL },
		    answer);
}
