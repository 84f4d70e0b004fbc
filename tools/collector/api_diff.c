// Two ranges, selectors or names, compared. The query's own view is the after side.
#include <errno.h>

#include "base/clock.h"
#include "base/units.h"
#include "profile/diff.h"
#include "tools/collector/query.h"
#include "tools/collector/routes.h"

#define USUAL_ROWS 100
#define MAX_ROWS 10000
#define MAX_NODES 1000000
#define SHORT_RANGE MINUTE // Its slices would read the same snapshots again and again.

static bool read_time(const struct query *query, const char *name, int64_t *time, struct error *err)
{
	const char *text = query_text(query, name);
	if (text && !units_parse_time(text, query->now, time, err))
		return error_wrap(err, "%s", name);
	*time = text ? MAX(*time, 1) : 0;
	return true;
}

static int64_t end_of(const struct query *query)
{
	return query->view.until ? query->view.until : MAX(query->now, query->view.since);
}

// *before starts as a copy of the after side.
static bool read_before_range(struct query *before, struct error *err)
{
	struct view *view = &before->view;
	int64_t since, until, length = end_of(before) - view->since;
	const char *name = query_text(before, "before_name");
	if (!read_time(before, "before_since", &since, err) ||
	    !read_time(before, "before_until", &until, err))
		return false;
	if (!name && !since && !until && query_text(before, "before_select"))
		return true;
	if (!name && !since && !until && before->name)
		return error_set(err, EINVAL,
				 "say what to compare the name with: before_name, before_select, "
				 "before_since or before_until");
	int64_t start = 0, end = 0;
	before->name = name;
	if (name && !store_named_range(before->collector->store, name, &start, &end, err))
		return error_wrap(err, "before_name");
	if (!name) {
		end = until ? until : since ? since + MIN(length, INT64_MAX - since) : view->since;
		start = end - length;
	}
	view->since = MAX(since ? since : start, 1);
	view->until = until ? until : end;
	return view->since < view->until ||
	       error_set(err, EINVAL, "the before side starts (%s) no earlier than it ends (%s)",
			 units_time(view->since).text, units_time(view->until).text);
}

struct slice {
	struct diff *diff;
	enum diff_side side;
	size_t number;
	struct query query;
};

static bool take_run(void *context, const struct store_run *run, struct error *err)
{
	struct slice *slice = context;
	bool ok = diff_add_to_slice(slice->diff, slice->side, slice->number,
				    &(struct diff_run){ run->profile, run->code, run->dictionary,
							run->samples, run->count },
				    err);
	slice->query.held = diff_bytes(slice->diff);
	return ok;
}

static bool check_room(const struct query *query, const struct diff *diff,
		       const struct profile *profile, struct error *err)
{
	size_t bytes = MAX(diff_bytes(diff) + profile_bytes(profile), diff_bytes_to_conclude(diff));
	return query_check(query, bytes, err);
}

static bool add_slices(struct diff *diff, enum diff_side side, const struct query *query,
		       const int64_t *cuts, size_t count, struct error *err)
{
	size_t missing = 0;
	for (size_t i = 0; i < count; i++) {
		struct slice slice = { diff, side, i, *query };
		struct query *part = &slice.query;
		part->view.since = i ? cuts[i] : query->view.since;
		part->view.until = i + 1 < count ? cuts[i + 1] : query->view.until;
		part->view.drop_times = true;
		part->held = diff_bytes(diff);
		part->taker = &(struct store_taker){ take_run, &slice };
		SCOPED(profile_release) struct profile *profile = query_merge(part, err);
		// A slice may have no GPU readings, or no wait in the function, where others do.
		if (!profile && err->code == ENOENT && ++missing < count)
			continue;
		if (!profile || !diff_add_slice(diff, side, i, profile, err) ||
		    !check_room(query, diff, profile, err))
			return false;
	}
	return true;
}

static bool add_side(struct diff *diff, enum diff_side side, const struct query *query,
		     struct error *err)
{
	// The slices are spread over the part of the range that can have data.
	struct store_status held = store_status(query->collector->store);
	int64_t since = query->view.since, until = end_of(query);
	if (!query->name && MAX(since, held.first) < MIN(until, held.last)) {
		since = MAX(since, held.first);
		until = MIN(until, held.last);
	}
	const int64_t *cuts;
	size_t count = diff_cut_range(diff, side, since, until, &cuts);
	if (query->name || until - since <= SHORT_RANGE) {
		struct query whole = *query;
		whole.held = diff_bytes(diff);
		SCOPED(profile_release) struct profile *profile = query_merge(&whole, err);
		if (profile)
			return diff_add_range(diff, side, profile, err) &&
			       check_room(query, diff, profile, err);
		if (err->code != EFBIG)
			return false;
	}
	return add_slices(diff, side, query, cuts, count, err);
}

static bool read_options(const struct query *query, struct diff_options *options, struct error *err)
{
	struct diff_settings settings = { query_text(query, "per"), query_text(query, "replicas"),
					  query_text(query, "threshold"),
					  query_text(query, "total_threshold") };
	int64_t rows = USUAL_ROWS, nodes = 0;
	options->output = (struct output_options){ .event = query_text(query, "event"),
						   .value = query_text(query, "value"),
						   .group_by = query_text(query, "group_by"),
						   .title = query_text(query, "title"),
						   .usual_event = view_usual_event(&query->view) };
	if (!query_switch(query, "no_inline", &options->output.no_inline, err) ||
	    !query_switch(query, "absolute", &options->absolute, err) ||
	    !query_count(query, "limit", MAX_ROWS, &rows, err) ||
	    !query_count(query, "max_nodes", MAX_NODES, &nodes, err))
		return false;
	options->output.rows = (size_t)rows;
	options->max_nodes = (size_t)nodes;
	return diff_options_parse(options, &settings, false, err);
}

static bool send_diff(const struct query *query, struct diff *diff,
		      const struct diff_format *format, struct server_reply *reply,
		      struct error *err)
{
	enum diff_verdict verdict = diff_conclude(diff);
	if (!query_check(query, 0, err) ||
	    !diff_write(diff, format, (size_t)query->collector->query_memory, &reply->body, err))
		return false;
	server_reply_header(reply, DIFF_VERDICT_HEADER, diff_verdict_names[verdict]);
	reply->content_type = format->content_type;
	if (strcmp(format->name, "json") == 0)
		return true;
	// Some formats carry scripts, which must never run as this site.
	SCOPED(mem_release)
	char *disposition = mem_printf("attachment; filename=\"diff%s\"", format->extension);
	server_reply_header(reply, "Content-Disposition", disposition);
	server_reply_header(reply, "Content-Security-Policy", "sandbox");
	return true;
}

static bool answer(struct query *after, struct server_reply *reply, struct error *err)
{
	const char *name = query_text(after, "format"), *text = query_text(after, "before_select");
	const struct diff_format *format = diff_format_named(name ? name : "json", err);
	struct diff_options options = { 0 };
	if (!format || !read_options(after, &options, err))
		return false;
	const char *groups = options.output.group_by;
	SCOPED(mem_release)
	char *keep = mem_printf("%s%s%s", options.replicas, groups && *options.replicas ? "," : "",
				groups ? groups : "");
	after->keep = keep;
	after->view.drop_series = true;

	struct query before = *after;
	SCOPED(selector_release)
	struct selector *selector = text ? selector_create(text, err) : NULL;
	if (text && !selector) {
		err->code = EINVAL;
		return error_wrap(err, "before_select");
	}
	before.view.selector = text ? selector : after->view.selector;
	SCOPED(diff_release) struct diff *diff = diff_create(&options);
	return read_before_range(&before, err) && add_side(diff, DIFF_AFTER, after, err) &&
	       add_side(diff, DIFF_BEFORE, &before, err) &&
	       send_diff(after, diff, format, reply, err);
}

static void api_diff(void *context, const struct server_request *request,
		     struct server_reply *reply)
{
	query_serve(context, request, reply,
		    (const char *[]){ "since",
				      "until",
				      "select",
				      "name",
				      "before_since",
				      "before_until",
				      "before_select",
				      "before_name",
				      "event",
				      "value",
				      "group_by",
				      "no_inline",
				      "min_wait",
				      "while_waiting_in",
				      QUERY_GPU_PARAMETERS,
				      "per",
				      "replicas",
				      "threshold",
				      "total_threshold",
				      "absolute",
				      "limit",
				      "max_nodes",
				      "format",
				      "title",
				      NULL },
		    answer);
}

const struct server_route diff_routes[] = {
	{ "GET", "/api/v1/diff", api_diff, &query_lane },
	{ 0 },
};
