// The heaviest workloads, each over time.
#include "profile/grouping.h"
#include "tools/collector/json.h"
#include "tools/collector/views/outlines.h"
#include "tools/collector/views/tally.h"
#include "tools/collector/views/views.h"

#define USUAL_STEPS 60
#define USUAL_GROUPS 20

static void write_identity(const struct tally *tally, const struct tally_group *group,
			   struct buf *out)
{
	SCOPED(buf_deinit) struct buf name = { 0 };
	SCOPED(buf_deinit) struct buf selector = { 0 };
	buf_puts(out, "\"labels\":{");
	for (size_t i = 0; tally->keys[i]; i++) {
		const char *key = tally->keys[i], *value = tally_value(tally, group, i);
		json_text(out, key, value);
		if (strcmp(key, "event") != 0)
			outlines_add_term(&selector, key, value);
		if (!tally->first_found || *value || !tally->keys[i + 1])
			buf_printf(&name, "%s%s", name.size ? " / " : "",
				   *value ? value : "[none]");
		if (tally->first_found && *value)
			break;
	}
	buf_puts(out, "}");
	json_text(out, "name", buf_text(&name));
	outlines_write_select(out, &selector);
}

// A NULL value is null.
static void write_optional(struct buf *out, const char *key, const int64_t *value)
{
	if (value)
		json_whole(out, key, *value);
	else
		buf_printf(out, ",\"%s\":null", key);
}

// Closes the group's object, and frees the weights.
static void write_figures(const struct tally *tally, int64_t total, const int64_t *previous,
			  int64_t *weights, struct buf *out)
{
	json_whole(out, "total", total);
	write_optional(out, "previous", previous);
	steps_write(out, "weights", weights, tally->steps.count);
	buf_puts(out, "}");
	free(weights);
}

// `before` is NULL if there is nothing to compare with.
static bool write_overview(const struct query *query, const struct tally *tally,
			   const struct tally *before, struct buf *out, struct error *err)
{
	SCOPED(mem_release) int64_t *previous = before ? tally_totals_in(tally, before) : NULL;
	int64_t duration = before ? gist_covered(&before->summary, 0, INT64_MAX) : 0;
	gist_open_reply(&tally->summary, &tally->steps, out);
	json_whole(out, "duration", gist_covered(&tally->summary, 0, INT64_MAX));
	write_optional(out, "previous_duration", before ? &duration : NULL);
	buf_puts(out, ",\"groups\":[");
	for (size_t i = 0; i < tally->listed; i++) {
		const struct tally_group *group = &tally->groups.items[i];
		buf_puts(out, i ? ",{" : "{");
		write_identity(tally, group, out);
		write_figures(tally, group->totals[TALLY_SHOWN], previous ? &previous[i] : NULL,
			      tally_weights(tally, group, TALLY_SHOWN), out);
		if (!query_check(query, out->size, err))
			return false;
	}
	int64_t rest = 0;
	for (size_t i = tally->listed; i < tally->found; i++)
		total_add(&rest, tally->groups.items[i].totals[TALLY_SHOWN]);
	buf_puts(out, "],\"rest\":{");
	json_whole(out, "groups", (int64_t)(tally->found - tally->listed));
	write_figures(tally, rest, previous ? &previous[tally->listed] : NULL, tally_rest(tally),
		      out);
	buf_puts(out, "}\n");
	return true;
}

static bool answer(struct query *query, struct server_reply *reply, struct error *err)
{
	static const char *const workload_keys[] = { "service", "process", NULL };
	SCOPED(grouping_deinit) struct grouping grouping = { 0 };
	SCOPED(tally_deinit) struct tally tally = { .event = query_text(query, "event") };
	bool compare = false;
	if (!grouping_init(&grouping, query_text(query, "group_by"), false, err) ||
	    !query_switch(query, "compare", &compare, err) ||
	    !tally_take_size(&tally, query, USUAL_STEPS, USUAL_GROUPS, err))
		return false;
	tally.first_found = !grouping.count;
	tally.keys = grouping.count ? grouping.keys : workload_keys;
	if (!tally_run(&tally, query, err))
		return false;

	SCOPED(tally_deinit) struct tally before = { tally.keys, tally.first_found };
	struct query earlier = *query;
	earlier.view.until = query->view.since;
	earlier.view.since = MAX(query->view.since - (query->view.until - query->view.since), 1);
	return (!compare || tally_run(&before, &earlier, err)) &&
	       write_overview(query, &tally, compare ? &before : NULL, &reply->body, err);
}

void views_overview(void *context, const struct server_request *request, struct server_reply *reply)
{
	query_serve(context, request, reply,
		    (const char *[]){ VIEWS_PARAMETERS, "event", "group_by", "step", "limit",
				      "compare", NULL },
		    answer);
}
