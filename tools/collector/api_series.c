// Counter series, such as GPUs': every reading, or one summary a step.
#include <inttypes.h>

#include "base/text.h"
#include "tools/collector/api.h"
#include "tools/collector/json.h"
#include "tools/collector/query.h"
#include "tools/collector/store/summary.h"

#define TEXT_PER_POINT 96 // At most, in the reply.

struct line {
	bool cumulative;
	summary_list points;
};

struct lines {
	const struct query *query;
	const char *name; // NULL for all.
	int64_t step; // 0 for every reading.
	struct strtab heads; // Each line's JSON up to its points, which also identifies it.
	VEC(struct line) all;
	size_t point_count;
};

static void add_series(struct lines *lines, const struct profile *profile, size_t number)
{
	const struct profile_series *series = &profile->series.items[number];
	SCOPED(buf_deinit) struct buf head = { 0 };
	buf_puts(&head, "{");
	json_text(&head, "name", profile_text(profile, series->name));
	json_text(&head, "unit", profile_text(profile, series->unit));
	buf_printf(&head, ",\"cumulative\":%s,\"labels\":", json_bool(series->cumulative));
	json_labels(&head, profile, series->labels);
	uint32_t at = strtab_add(&lines->heads, head.data, head.size);
	if (at == lines->all.count)
		vec_push(&lines->all, (struct line){ series->cumulative });
	summary_list *points = &lines->all.items[at].points;
	lines->point_count -= points->count;
	summary_add_series(points, lines->step, profile, number);
	lines->point_count += points->count;
}

static bool add_profile(void *context, struct profile *profile, struct error *err)
{
	struct lines *lines = context;
	for (size_t i = 0; i < profile->series.count; i += summary_width(profile, i))
		if (!lines->name ||
		    strcmp(lines->name, profile_text(profile, profile->series.items[i].name)) == 0)
			add_series(lines, profile, i);
	size_t bytes = strtab_bytes(&lines->heads) * 2 + vec_bytes(&lines->all) +
		       lines->point_count * (2 * sizeof(struct summary) + TEXT_PER_POINT);
	return query_check(lines->query, bytes, err);
}

static void write_line(const struct lines *lines, struct line *line, struct buf *out)
{
	summary_settle(&line->points, lines->step);
	buf_puts(out, ",\"points\":[");
	vec_each(point, &line->points) {
		double values[] = { summary_value(point, line->cumulative), point->min,
				    point->max };
		json_next(out);
		buf_printf(out, "[%" PRId64, point->time);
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
	query->keep = "";
	query->summaries = true;
	if (!query_step(query, &query->step, err))
		return false;
	lines.step = query->step;
	bool ok = query_scan_outlines(query, add_profile, &lines, err);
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
