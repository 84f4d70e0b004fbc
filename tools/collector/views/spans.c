// The spans of a range. Each snapshot has only its own part of one, so the parts are joined.
#include "profile/copier.h"
#include "profile/span_labels.h"
#include "tools/collector/json.h"
#include "tools/collector/views/gist.h"
#include "tools/collector/views/outlines.h"
#include "tools/collector/views/views.h"

#define USUAL_LIMIT 1000
#define MAX_LIMIT 10000

struct listing {
	const struct query *query;
	struct gist summary;
	struct profile *found; // Only its spans are used.
	size_t joined; // How many were left the last time.
};

static void listing_deinit(struct listing *listing)
{
	gist_deinit(&listing->summary);
	profile_destroy(listing->found);
}

static int compare_parts(const void *left, const void *right)
{
	const struct profile_span *a = left, *b = right;
	if (a->name != b->name)
		return COMPARE(a->name, b->name);
	return a->labels != b->labels ? COMPARE(a->labels, b->labels) : COMPARE(a->start, b->start);
}

static void join_parts(struct listing *listing)
{
	profile_span_list *spans = &listing->found->spans;
	vec_sort(spans, compare_parts);
	size_t kept = 0;
	vec_each(span, spans) {
		struct profile_span *last = kept ? &spans->items[kept - 1] : NULL;
		if (last && last->name == span->name && last->labels == span->labels &&
		    span->start <= last->end)
			last->end = MAX(last->end, span->end);
		else
			spans->items[kept++] = *span;
	}
	spans->count = listing->joined = kept;
}

static bool add_outline(void *context, struct profile *outline, struct error *err)
{
	struct listing *listing = context;
	struct profile *found = listing->found;
	uint32_t events[PROFILE_MAX_EVENTS];
	if (!gist_add(&listing->summary, outline, events, err))
		return false;
	struct copier copier = copier_over(outline, found, false);
	vec_each(span, &outline->spans)
		vec_push(&found->spans,
			 (struct profile_span){ copier_string(&copier, span->name),
						copier_label_set(&copier, span->labels),
						span->start, span->end });
	copier_deinit(&copier);
	if (found->spans.count > 2 * listing->joined + MAX_LIMIT)
		join_parts(listing);
	return query_check(listing->query, gist_bytes(&listing->summary) + profile_bytes(found),
			   err);
}

static const char *host_of(const struct profile *profile, const struct profile_span *span)
{
	const char *host = profile_label_value(profile, span->labels, "host");
	return host ? host : "";
}

static int compare_latest(const void *left, const void *right, void *context)
{
	const struct profile_span *a = left, *b = right;
	int order = COMPARE(b->start, a->start);
	order = order ? order : strcmp(host_of(context, a), host_of(context, b));
	return order ? order
		     : strcmp(profile_text(context, a->name), profile_text(context, b->name));
}

static void write_span(const struct profile *found, const struct profile_span *span,
		       struct buf *out)
{
	SCOPED(buf_deinit) struct buf selector = { 0 };
	outlines_add_term(&selector, "host", host_of(found, span));
	outlines_add_term(&selector, SPAN_LABEL, profile_text(found, span->name));
	json_next(out);
	buf_puts(out, "{");
	json_text(out, "name", profile_text(found, span->name));
	buf_puts(out, ",\"labels\":");
	json_labels(out, found, span->labels);
	outlines_write_select(out, &selector);
	json_whole(out, "start", span->start);
	json_whole(out, "end", span->end);
	buf_puts(out, "}");
}

static bool answer(struct query *query, struct server_reply *reply, struct error *err)
{
	int64_t limit = USUAL_LIMIT;
	query->keep = "*";
	query->step = OUTLINES_ANY_STEP;
	query->view.drop_series = true;
	SCOPED(listing_deinit) struct listing listing = { query, .found = profile_create() };
	if (!query_count(query, "limit", MAX_LIMIT, &limit, err) ||
	    !outlines_scan(query, add_outline, &listing, err) ||
	    !gist_conclude(&listing.summary, NULL, err))
		return false;
	join_parts(&listing);
	const profile_span_list *spans = &listing.found->spans;
	if (spans->count)
		qsort_r(spans->items, spans->count, sizeof(*spans->items), compare_latest,
			listing.found);

	struct buf *out = &reply->body;
	gist_open_reply(&listing.summary, NULL, out);
	buf_puts(out, ",\"spans\":[");
	for (size_t i = 0; i < MIN(spans->count, (size_t)limit); i++) {
		write_span(listing.found, &spans->items[i], out);
		if (!query_check(query, out->size, err))
			return false;
	}
	buf_printf(out, "],\"more\":%s}\n", json_bool(spans->count > (size_t)limit));
	return true;
}

void views_spans(void *context, const struct server_request *request, struct server_reply *reply)
{
	query_serve(context, request, reply, (const char *[]){ VIEWS_PARAMETERS, "limit", NULL },
		    answer);
}
