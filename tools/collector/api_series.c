// Counter series, such as GPUs': every reading, or one summary a step.
#include <inttypes.h>
#include <math.h>

#include "base/text.h"
#include "tools/collector/api.h"
#include "tools/collector/json.h"
#include "tools/collector/query.h"

#define TEXT_PER_POINT 96 // At most, in the reply.

// One reading, or those of one step.
struct summary {
	int64_t time, latest;
	double sum, min, max, last;
	uint64_t count;
};

struct line {
	bool cumulative;
	VEC(struct summary) points;
};

struct lines {
	const struct query *query;
	const char *name; // NULL for all.
	int64_t step; // 0 for every reading.
	struct strtab heads; // Each line's JSON up to its points, which also identifies it.
	VEC(struct line) all;
	size_t point_count;
};

static void combine(struct summary *into, const struct summary *from)
{
	into->sum += from->sum;
	into->count += from->count;
	into->min = fmin(into->min, from->min);
	into->max = fmax(into->max, from->max);
	if (from->latest >= into->latest) {
		into->latest = from->latest;
		into->last = from->last;
	}
}

static void add_point(struct lines *lines, struct line *line, const struct profile_point *point)
{
	double value = point->value;
	int64_t time = point->time - (lines->step ? point->time % lines->step : 0);
	struct summary one = { time, point->time, value, value, value, value, 1 };
	size_t count = line->points.count;
	if (lines->step && !isfinite(value))
		return;
	if (lines->step && count && line->points.items[count - 1].time == time) {
		combine(&line->points.items[count - 1], &one);
	} else {
		vec_push(&line->points, one);
		lines->point_count++;
	}
}

static void add_series(struct lines *lines, const struct profile *profile,
		       const struct profile_series *series)
{
	SCOPED(buf_deinit) struct buf head = { 0 };
	buf_puts(&head, "{");
	json_text(&head, "name", profile_text(profile, series->name));
	json_text(&head, "unit", profile_text(profile, series->unit));
	buf_printf(&head, ",\"cumulative\":%s,\"labels\":", json_bool(series->cumulative));
	json_labels(&head, profile, series->labels);
	uint32_t at = strtab_add(&lines->heads, head.data, head.size);
	if (at == lines->all.count)
		vec_push(&lines->all, (struct line){ series->cumulative });
	vec_each(point, &series->points)
		add_point(lines, &lines->all.items[at], point);
}

static bool add_profile(void *context, struct profile *profile, struct error *err)
{
	struct lines *lines = context;
	vec_each(series, &profile->series)
		if (!lines->name || strcmp(lines->name, profile_text(profile, series->name)) == 0)
			add_series(lines, profile, series);
	size_t bytes = strtab_bytes(&lines->heads) * 2 + vec_bytes(&lines->all) +
		       lines->point_count * (2 * sizeof(struct summary) + TEXT_PER_POINT);
	return query_check(lines->query, bytes, err);
}

static int compare_summaries(const void *left, const void *right)
{
	const struct summary *a = left, *b = right;
	return COMPARE(a->time, b->time);
}

static void write_line(const struct lines *lines, struct line *line, struct buf *out)
{
	// Snapshots that overlap leave points out of order, and a step in more than one piece.
	vec_sort(&line->points, compare_summaries);
	buf_puts(out, ",\"points\":[");
	for (size_t i = 0; i < line->points.count;) {
		struct summary point = line->points.items[i++];
		while (lines->step && i < line->points.count &&
		       line->points.items[i].time == point.time)
			combine(&point, &line->points.items[i++]);
		double values[] = { line->cumulative ? point.last : point.sum / (double)point.count,
				    point.min, point.max };
		json_next(out);
		buf_printf(out, "[%" PRId64, point.time);
		for (size_t k = 0; k < (lines->step ? ARRAY_SIZE(values) : 1); k++) {
			buf_puts(out, ",");
			json_double(out, values[k]);
		}
		buf_puts(out, "]");
	}
	buf_puts(out, "]}");
}

static bool answer(struct query *query, struct server_reply *reply, struct error *err)
{
	struct lines lines = { query, query_text(query, "counter") };
	struct buf *out = &reply->body;
	query->view.drop_times = true;
	bool ok = query_step(query, &lines.step, err) &&
		  query_scan_outlines(query, add_profile, &lines, err);
	buf_printf(out, "{\"step\":%" PRId64 ",\"series\":[", lines.step);
	for (uint32_t i = 0; ok && i < lines.all.count; i++) {
		json_next(out);
		buf_puts(out, strtab_text(&lines.heads, i));
		write_line(&lines, &lines.all.items[i], out);
	}
	buf_puts(out, "]}\n");
	vec_each(line, &lines.all)
		vec_free(&line->points);
	vec_free(&lines.all);
	strtab_deinit(&lines.heads);
	return ok;
}

void api_series(void *context, const struct server_request *request, struct server_reply *reply)
{
	query_serve(context, request, reply,
		    (const char *[]){ "since", "until", "select", "name", "counter", "step",
				      QUERY_GPU_PARAMETERS, NULL },
		    answer);
}
