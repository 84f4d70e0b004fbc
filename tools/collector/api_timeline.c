// Each event's weight over time.
#include <errno.h>

#include "profile/stretches.h"
#include "profile/waiting.h"
#include "tools/collector/api.h"
#include "tools/collector/json.h"
#include "tools/collector/store/rollup.h"
#include "tools/collector/views/steps.h"

#define USUAL_STEPS 300
#define FEWEST_STEPS 60 // It takes as few as this, if rollups then have steps so short.

struct timeline {
	const struct query *query;
	struct steps steps;
	struct profile *names; // Only its events are used.
	VEC(step_change *) weights; // For each of those events.
	bool by_profile; // Whether the view can be applied to one profile at a time.
	stretch_list recorded; // They may overlap, and are in no order.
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

static bool add_samples(struct timeline *t, const struct profile *profile, struct error *err)
{
	if (!profile->samples.count && t->weights.count > VIEW_FEW_EVENTS)
		return true;
	step_change *rows[PROFILE_MAX_EVENTS];
	for (size_t i = 0; i < profile->events.count; i++) {
		const struct profile_event *event = &profile->events.items[i];
		uint32_t at = profile_event(t->names, profile_text(profile, event->name),
					    profile_text(profile, event->unit), 0);
		if (at == PROFILE_MAX_EVENTS)
			return error_set(err, EFBIG, "the range has more than %d events", (int)at);
		if (at == t->weights.count)
			vec_push(&t->weights, mem_zeroed(1, steps_row_bytes(&t->steps)));
		rows[i] = t->weights.items[at];
	}
	uint32_t waits = wait_timed_event(profile);
	vec_each(sample, &profile->samples)
		steps_add(&t->steps, rows[sample->event], sample->time,
			  sample->event == waits ? wait_end(sample) : sample->time, sample->weight);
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
	size_t bytes = t->weights.count * steps_row_bytes(&t->steps) + vec_bytes(&t->recorded);
	return query_check(t->query, bytes, err);
}

static void write_row(const struct timeline *t, const char *key, const step_change *row,
		      struct buf *out)
{
	SCOPED(mem_release) int64_t *amounts = steps_amounts(&t->steps, row);
	steps_write(out, key, amounts, t->steps.count);
}

static void write_timeline(struct timeline *t, struct buf *out)
{
	SCOPED(mem_release) step_change *covered = mem_zeroed(1, steps_row_bytes(&t->steps));
	stretches_unite(&t->recorded);
	vec_each(stretch, &t->recorded)
		steps_add(&t->steps, covered, stretch->start, stretch->end,
			  stretch->end - stretch->start);
	buf_puts(out, "{");
	json_whole(out, "start", t->steps.start);
	json_whole(out, "step", t->steps.step);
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
	struct timeline t = { query, .by_profile = !view_needs_whole_waits(view) };
	if (!steps_end_range(query, err))
		return false;
	int64_t finest = (view->until - view->since) / rollup_step(0);
	if (!steps_of_query(query, (size_t)MIN(MAX(finest, FEWEST_STEPS), USUAL_STEPS), &t.steps,
			    err))
		return false;
	view->drop_series = true;
	query->keep = t.by_profile ? "" : NULL;
	query->step = t.steps.step;

	t.names = profile_create();
	bool ok = query_scan_outlines(query, add_profile, &t, err) &&
		  (t.by_profile || add_all_at_once(&t, err));
	if (ok)
		write_timeline(&t, &reply->body);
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
