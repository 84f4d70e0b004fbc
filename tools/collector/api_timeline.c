// Each event's weight over time.
#include <errno.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/units.h"
#include "tools/collector/json.h"
#include "tools/collector/query.h"

#define DEFAULT_STEPS 300

struct timeline {
	const struct query *query;
	int64_t start, step;
	size_t steps;
	struct profile *names; // Only its events are used.
	VEC(int64_t *) weights; // For each of those events, one a step.
	int64_t *covered; // How much of each step some snapshot covers.
	int64_t covered_until;
};

// Snapshots come in order of their starts, so one mark is enough to count overlaps once.
static void add_coverage(struct timeline *t, const struct profile *profile)
{
	int64_t from = MAX(profile->start, t->covered_until);
	int64_t end = MIN(profile->end, t->query->view.until);
	while (from < end) {
		int64_t offset = from - t->start;
		int64_t length = MIN(end - from, t->step - offset % t->step);
		t->covered[offset / t->step] += length;
		t->covered_until = from += length;
	}
}

static bool add_profile(void *context, struct profile *profile, struct error *err)
{
	struct timeline *t = context;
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
	vec_each(sample, &profile->samples)
		total_add(&rows[sample->event][(sample->time - t->start) / t->step],
			  sample->weight);
	add_coverage(t, profile);
	return query_check(t->query, t->weights.count * t->steps * sizeof(int64_t), err);
}

static void write_row(const struct timeline *t, const char *key, const int64_t *row,
		      struct buf *out)
{
	buf_printf(out, ",\"%s\":[", key);
	for (size_t i = 0; i < t->steps; i++)
		buf_printf(out, "%s%" PRId64, i ? "," : "", row[i]);
	buf_puts(out, "]");
}

static void write_timeline(const struct timeline *t, struct buf *out)
{
	buf_puts(out, "{");
	json_integer(out, "start", t->start);
	json_integer(out, "step", t->step);
	write_row(t, "covered", t->covered, out);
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
	struct timeline t = { query, .covered_until = view->since };
	t.step = ((view->until - view->since - 1) / DEFAULT_STEPS / SECOND + 1) * SECOND;
	if (!query_step(query, &t.step, err))
		return false;
	t.start = view->since - view->since % t.step;
	t.steps = (size_t)((view->until - t.start - 1) / t.step) + 1;
	if (t.steps > QUERY_MAX_STEPS)
		return error_set(err, EINVAL, "step: %s cuts the range into more than %d parts",
				 units_duration(t.step).text, QUERY_MAX_STEPS);

	t.names = profile_create();
	t.covered = mem_zeroed(t.steps, sizeof(*t.covered));
	bool ok = query_scan_outlines(query, add_profile, &t, err);
	if (ok)
		write_timeline(&t, &reply->body);
	vec_each(row, &t.weights)
		free(*row);
	vec_free(&t.weights);
	free(t.covered);
	profile_destroy(t.names);
	return ok;
}

void api_timeline(void *context, const struct server_request *request, struct server_reply *reply)
{
	query_serve(context, request, reply,
		    (const char *[]){ "since", "until", "select", "step", NULL }, answer);
}
