#include "tools/collector/query.h"

#include <errno.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "tools/collector/json.h"
#include "tools/collector/named.h"

#define DEFAULT_RANGE (15 * MINUTE)
#define NARROW_IT "ask for a shorter range or a narrower selector"

const char *query_text(const struct query *query, const char *name)
{
	const char *text = server_argument(query->request, name);
	return text && *text ? text : NULL;
}

bool query_switch(const struct query *query, const char *name, bool *value, struct error *err)
{
	const char *text = query_text(query, name);
	if (text)
		*value = strcmp(text, "true") == 0;
	return !text || *value || strcmp(text, "false") == 0 ||
	       error_set(err, EINVAL, "%s: \"%.64s\" is neither true nor false", name, text);
}

bool query_count(const struct query *query, const char *name, int64_t max, int64_t *value,
		 struct error *err)
{
	const char *text = query_text(query, name);
	return !text || (units_parse_integer(text, value, err) && *value >= 1 && *value <= max) ||
	       error_set(err, EINVAL, "%s: \"%.64s\" is not a number from 1 to %" PRId64, name,
			 text, max);
}

bool query_step(const struct query *query, int64_t *value, struct error *err)
{
	const char *text = query_text(query, "step");
	if (text && !units_parse_duration(text, value, err))
		return error_wrap(err, "step");
	return !text || *value >= MILLISECOND || error_set(err, EINVAL, "step: the least is 1ms");
}

static bool read_time(const struct query *query, const char *name, int64_t *time, struct error *err)
{
	const char *text = query_text(query, name);
	if (!text)
		return true;
	if (!units_parse_time(text, query->now, time, err))
		return error_wrap(err, "%s", name);
	*time = MAX(*time, 1); // A view takes 0 for no bound.
	return true;
}

bool query_check_names(const struct server_request *request, const char *const *parameters,
		       struct error *err)
{
	vec_each(argument, &request->arguments) {
		const char *const *name = parameters;
		while (*name && strcmp(*name, argument->name) != 0)
			name++;
		if (*name)
			continue;
		SCOPED(buf_deinit) struct buf list = { 0 };
		for (name = parameters; *name; name++)
			buf_printf(&list, "%s%s", list.size ? ", " : "", *name);
		return error_set(err, EINVAL, "unknown parameter \"%.64s\"; this path takes %s",
				 argument->name, buf_text(&list));
	}
	return true;
}

static bool read_range(struct query *query, struct error *err)
{
	struct view *view = &query->view;
	int64_t start = 0, end = 0;
	if (query->name &&
	    !store_named_range(query->collector->store, query->name, &start, &end, err))
		return false;
	if (!read_time(query, "until", &view->until, err))
		return false;
	if (!query->name)
		start = (view->until ? view->until : query->now) - DEFAULT_RANGE;
	view->since = MAX(start, 1);
	if (!read_time(query, "since", &view->since, err))
		return false;
	if (end && !view->until && view->since < end)
		view->until = end;
	return view->since < query_until(query) ||
	       error_set(err, EINVAL, "since (%s) is not before until (%s)",
			 units_time(view->since).text, units_time(view->until).text);
}

static bool run(struct query *query, query_answer *answer, struct server_reply *reply,
		struct error *err)
{
	const char *text = query_text(query, "select");
	SCOPED(selector_release)
	struct selector *selector = text ? selector_create(text, err) : NULL;
	if (text && !selector) {
		err->code = EINVAL;
		return false;
	}
	query->view.selector = selector;
	query->name = query_text(query, "name");
	if (!view_set_min_wait(&query->view, query_text(query, "min_wait"), err))
		return error_wrap(err, "min_wait");
	if (!view_set_while_waiting_in(&query->view, query_text(query, "while_waiting_in"), err))
		return error_wrap(err, "while_waiting_in");
	if (!view_set_gpu(&query->view, query_text(query, "gpu"), err))
		return error_wrap(err, "gpu");
	if (!view_set_gpu_threshold(&query->view, query_text(query, "gpu_threshold"), err))
		return error_wrap(err, "gpu_threshold");
	return view_check_gpu(&query->view, "gpu", err) && read_range(query, err) &&
	       query_check(query, 0, err) && answer(query, reply, err);
}

static int status_for(int code)
{
	switch (code) {
	case EINVAL:
		return 400;
	case ENOENT:
		return 404;
	case EFBIG:
	case EOVERFLOW:
	case ETIMEDOUT:
		return 422;
	case EHOSTUNREACH:
		return 502;
	case EAGAIN:
	case ECANCELED:
		return 503;
	default:
		return 500;
	}
}

void query_fail(const struct server_request *request, struct server_reply *reply,
		const struct error *err)
{
	server_reply_line(reply, status_for(err->code), "%s", err->text);
	if (reply->status == 500)
		log_every(MINUTE, LOG_LEVEL_ERROR, "%s: %s", request->route->path, err->text);
}

void query_serve(void *context, const struct server_request *request, struct server_reply *reply,
		 const char *const *parameters, query_answer *answer)
{
	struct collector *collector = context;
	struct error err;
	int64_t began = clock_monotonic();
	struct query query = { collector, request, .now = clock_wall(),
			       .deadline = began + collector->query_timeout };
	reply->content_type = JSON_TYPE;
	if (!query_check_names(request, parameters, &err) || !run(&query, answer, reply, &err))
		query_fail(request, reply, &err);
	collector->queries++;
	collector->query_time += (uint64_t)(clock_monotonic() - began);
}

static size_t memory_left(const struct query *query)
{
	size_t memory = (size_t)query->collector->query_memory;
	return query->held < memory ? memory - query->held : 1;
}

bool query_check(const struct query *query, size_t bytes, struct error *err)
{
	const struct collector *collector = query->collector;
	if (collector->stopping)
		return error_set(err, ECANCELED, "the collector is stopping");
	if (server_request_abandoned(query->request))
		return error_set(err, ECANCELED, "the client hung up");
	if (bytes > memory_left(query))
		return error_set(err, EFBIG,
				 "the query needs more than the collector's --query-memory of "
				 "%s; " NARROW_IT,
				 units_size(collector->query_memory).text);
	if (clock_monotonic() > query->deadline)
		return error_set(err, ETIMEDOUT,
				 "the query ran past the collector's --query-timeout of "
				 "%s; " NARROW_IT,
				 units_duration(collector->query_timeout).text);
	return true;
}

static bool check_reading(void *context, size_t bytes, struct error *err)
{
	return query_check(context, bytes, err);
}

static struct store_reading reading_of(const struct query *query)
{
	return (struct store_reading){ &query->view,
				       query->keep,
				       query->step,
				       query->summaries,
				       .check = check_reading,
				       .context = (void *)query,
				       .memory = memory_left(query),
				       .taker = query->taker };
}

struct merging {
	const struct query *query;
	struct merge *merge;
	store_profile_visitor *visit; // Of outlines.
	void *context;
};

static bool merge_one(void *context, struct profile *profile, struct error *err)
{
	struct merging *merging = context;
	return merge_add(merging->merge, profile, err) &&
	       query_check(merging->query, merge_bytes(merging->merge), err);
}

static struct profile *merge_named(const struct query *query, struct error *err)
{
	struct merging merging = { query, merge_create(&query->view) };
	if (named_scan(query->collector->store, query->name, query->view.since, query_until(query),
		       merge_one, &merging, err))
		return merge_conclude(merging.merge, err);
	merge_destroy(merging.merge);
	return NULL;
}

struct profile *query_merge_at_most(const struct query *query, struct store_widest *widest,
				    struct error *err)
{
	struct store_reading reading = reading_of(query);
	reading.widest = widest;
	return query->name ? merge_named(query, err)
			   : store_merge(query->collector->store, &reading, err);
}

struct profile *query_merge(const struct query *query, struct error *err)
{
	return query_merge_at_most(query, NULL, err);
}

struct profile *query_merge_widest(const struct query *query, size_t max_nodes, struct error *err)
{
	struct query timeless = *query;
	timeless.view.drop_times = timeless.view.drop_series = true;
	return query_merge_at_most(
		&timeless, &(struct store_widest){ max_nodes, .no_inline = query->view.no_inline },
		err);
}

static bool outline_one(void *context, struct profile *profile, bool summed, struct error *err)
{
	struct merging *merging = context;
	if (!merge_add_linked(merging->merge, profile, &(struct merge_link){ .summed = summed },
			      err))
		return false;
	SCOPED(profile_release) struct profile *outline = merge_take(merging->merge);
	if (!outline->end && !outline->samples.count)
		outline->events.count = 0; // The selector has left out its sender.
	return merging->visit(merging->context, outline, err) &&
	       (!merging->query->view.gpu ||
		query_check(merging->query, merge_bytes(merging->merge), err));
}

static bool outline_named(void *context, struct profile *profile, struct error *err)
{
	vec_each(sample, &profile->samples)
		sample->stack = 0;
	return outline_one(context, profile, false, err);
}

bool query_scan_outlines(const struct query *query, store_profile_visitor *visit, void *context,
			 struct error *err)
{
	struct store *store = query->collector->store;
	struct store_reading reading = reading_of(query);
	struct view view = query->view;
	view.min_wait = 0;
	view.while_waiting_in = NULL;
	reading.view = &view;
	struct merging merging = { query, merge_create(&view), visit, context };
	bool ok = query->name ? named_scan(store, query->name, view.since, query_until(query),
					   outline_named, &merging, err)
			      : store_scan_outlines(store, &reading, outline_one, &merging, err);
	merge_destroy(merging.merge);
	return ok;
}
