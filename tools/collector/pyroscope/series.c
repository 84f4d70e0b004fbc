// SelectSeries: the weight in each step, by group.
#include <errno.h>

#include "base/text.h"
#include "profile/grouping.h"
#include "tools/collector/pyroscope/call.h"
#include "tools/collector/pyroscope/handlers.h"
#include "tools/collector/views/tally.h"

#define MAX_SERIES 1000
#define MAX_POINTS 1000000

static bool read_steps(const Querier__SeriesRequest *in, const struct view *view,
		       struct tally *tally, struct error *err)
{
	if (!(in->step >= 0.001 && in->step <= (double)STEPS_LONGEST / SECOND))
		return error_set(err, EINVAL, "step: give a number of seconds, at least 0.001");
	int64_t step = (int64_t)(in->step * 1000 + 0.5) * MILLISECOND;
	tally->steps = steps_over(view->since, view->until, step);
	if (tally->steps.count > QUERY_MAX_STEPS)
		return error_set(err, EINVAL, "step: it cuts the range into more than %d parts",
				 QUERY_MAX_STEPS);
	tally->limit = MIN(in->limit > 0 ? (size_t)in->limit : MAX_SERIES,
			   MIN(MAX_SERIES, MAX_POINTS / tally->steps.count));
	return true;
}

static bool read_keys(const Querier__SeriesRequest *in, const char **keys, struct error *err)
{
	if (in->n_groupby > GROUPING_MAX_KEYS)
		return error_set(err, EINVAL, "cannot group by more than %d labels",
				 GROUPING_MAX_KEYS);
	for (size_t i = 0; i < in->n_groupby; i++) {
		keys[i] = call_label(in->groupby[i]);
		if (!text_is_clean(keys[i], strlen(keys[i])))
			return error_set(err, EINVAL, "the labels to group by are not plain text");
	}
	return true;
}

// A point is at the end of its step, and a step with nothing in it has none.
static Querier__Series *series_of(struct call *call, const Querier__SeriesRequest *in,
				  const struct tally *tally, const struct tally_group *group)
{
	struct arena *arena = &call->store.arena;
	Querier__Series *series = message_create(arena, &querier__series__descriptor);
	message_reserve(arena, series, labels, in->n_groupby);
	for (size_t i = 0; i < in->n_groupby; i++) {
		Querier__Label *label = message_create(arena, &querier__label__descriptor);
		label->name = in->groupby[i];
		label->value = call_text(call, tally_value(tally, group, i));
		if (*label->value)
			message_add(series, labels, label);
	}
	SCOPED(mem_release) int64_t *weights = tally_weights(tally, group, TALLY_SHOWN);
	message_reserve(arena, series, points, tally->steps.count);
	for (size_t i = 0; i < tally->steps.count; i++) {
		if (!weights[i])
			continue;
		Querier__Point *point = message_create(arena, &querier__point__descriptor);
		point->value = (double)weights[i];
		point->timestamp = steps_time(&tally->steps, i + 1) / MILLISECOND;
		message_add(series, points, point);
	}
	return series;
}

static const void *answer(struct call *call, const void *message, struct error *err)
{
	const Querier__SeriesRequest *in = message;
	const char *keys[GROUPING_MAX_KEYS + 1] = { 0 };
	SCOPED(tally_deinit) struct tally tally = { keys };
	if (in->aggregation) {
		error_format(err, ENOTSUP, "this server gives sums, not averages");
		return NULL;
	}
	if (!call_check_stacks(in->stacktraceselector, err) ||
	    !(tally.event = call_event(call, in->profiletypeid, err)) ||
	    !call_select(call, in->labelselector, in->start, in->end, err) ||
	    !read_steps(in, &call->query->view, &tally, err) || !read_keys(in, keys, err))
		return NULL;
	struct arena *arena = &call->store.arena;
	Querier__SeriesReply *out = message_create(arena, &querier__series_reply__descriptor);
	// Once there is a measure, all has been read, and the range only lacks the event.
	if (!tally_run(&tally, call->query, err))
		return tally.summary.measure.profile ? out : NULL;
	message_reserve(arena, out, series, tally.listed);
	for (size_t i = 0; i < tally.listed; i++)
		message_add(out, series, series_of(call, in, &tally, &tally.groups.items[i]));
	return out;
}

void pyroscope_series(void *context, const struct server_request *request,
		      struct server_reply *reply)
{
	call_serve(context, request, reply, &querier__series_request__descriptor, answer);
}
