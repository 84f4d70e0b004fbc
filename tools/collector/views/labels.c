#include "tools/collector/views/labels.h"

#include <errno.h>

#include "base/text.h"
#include "tools/collector/json.h"
#include "tools/collector/views/outlines.h"
#include "tools/collector/views/tally.h"
#include "tools/collector/views/views.h"

#define USUAL_LIMIT 100
#define MAX_LIMIT 10000

struct search {
	const struct query *query;
	struct label_names *names;
};

static void add_name(struct label_names *names, const char *name)
{
	uint32_t id = strtab_add(&names->texts, name, strlen(name));
	if (id == names->list.count)
		vec_push(&names->list, strtab_text(&names->texts, id));
}

static bool add_outline(void *context, struct profile *outline, struct error *err)
{
	const struct search *search = context;
	struct label_names *names = search->names;
	uint32_t events[PROFILE_MAX_EVENTS];
	if (!gist_add(&names->summary, outline, events, err))
		return false;
	size_t sets = outline->label_sets.entries.count;
	SCOPED(mem_release) bool *used = mem_zeroed(sets + 1, sizeof(*used));
	vec_each(sample, &outline->samples) {
		uint32_t process = outline->threads.items[sample->thread].process;
		used[sample->labels] = used[outline->processes.items[process].labels] = true;
		used[outline->labels] = true;
	}
	for (uint32_t set = 1; set < sets; set++) {
		size_t count;
		const struct profile_label *labels = profile_labels(outline, set, &count);
		for (size_t i = 0; used[set] && i < count; i++)
			if (!wait_label_is_of_piece(profile_text(outline, labels[i].key)))
				add_name(names, profile_text(outline, labels[i].key));
	}
	return query_check(search->query, gist_bytes(&names->summary) + strtab_bytes(&names->texts),
			   err);
}

static int compare_names(const void *left, const void *right)
{
	return strcmp(*(const char *const *)left, *(const char *const *)right);
}

// Rollups have no labels of tasks and wakers, so those go by the events.
static void add_usual_names(struct label_names *names)
{
	static const char *const of_tasks[] = { "process", "pid", "thread", "tid" };
	static const char *const of_wakers[] = { WAIT_WAKER, WAIT_WAKER_PID, WAIT_WAKER_TID };
	const struct profile *sums = names->summary.profile;
	for (size_t i = 0; sums->samples.count && i < ARRAY_SIZE(of_tasks); i++)
		add_name(names, of_tasks[i]);
	uint32_t waits = wait_event(sums);
	bool any_waits = waits != WAIT_NO_EVENT && names->summary.measure.sampled[waits];
	for (size_t i = 0; any_waits && i < ARRAY_SIZE(of_wakers); i++)
		add_name(names, of_wakers[i]);
}

bool label_names_find(struct label_names *names, const struct query *query, struct error *err)
{
	struct query own = *query;
	own.keep = "*";
	own.step = OUTLINES_ANY_STEP;
	own.view.drop_series = true;
	if (!outlines_scan(&own, add_outline, &(struct search){ query, names }, err) ||
	    !gist_conclude(&names->summary, NULL, err))
		return false;
	add_usual_names(names);
	vec_sort(&names->list, compare_names);
	return true;
}

void label_names_deinit(struct label_names *names)
{
	vec_free(&names->list);
	gist_deinit(&names->summary);
	strtab_deinit(&names->texts);
}

// Picks what a reply lists.
struct filter {
	const char *prefix;
	int64_t room;
	bool more;
};

static bool filter_init(struct filter *filter, const struct query *query, struct error *err)
{
	const char *prefix = query_text(query, "prefix");
	*filter = (struct filter){ prefix ? prefix : "", USUAL_LIMIT };
	return query_count(query, "limit", MAX_LIMIT, &filter->room, err);
}

static bool filter_takes(struct filter *filter, const char *text)
{
	if (!*text || !text_starts_with(text, filter->prefix))
		return false;
	filter->more = filter->room-- <= 0;
	return !filter->more;
}

static void write_events(const struct profile *summary, struct buf *out)
{
	buf_puts(out, ",\"events\":[");
	vec_each(sum, &summary->samples) {
		const struct profile_event *event = &summary->events.items[sum->event];
		json_next(out);
		buf_puts(out, "{");
		json_text(out, "name", profile_text(summary, event->name));
		json_text(out, "unit", profile_text(summary, event->unit));
		json_whole(out, "total", sum->weight);
		json_whole(out, "samples", (int64_t)MIN(sum->count, INT64_MAX));
		buf_puts(out, "}");
	}
	buf_puts(out, "]");
}

static bool answer_names(struct query *query, struct server_reply *reply, struct error *err)
{
	struct filter filter;
	SCOPED(label_names_deinit) struct label_names names = { 0 };
	if (!filter_init(&filter, query, err) || !label_names_find(&names, query, err))
		return false;
	struct buf *out = &reply->body;
	gist_open_reply(&names.summary, NULL, out);
	write_events(names.summary.profile, out);
	buf_puts(out, ",\"labels\":[");
	vec_each(name, &names.list) {
		if (!filter_takes(&filter, *name))
			continue;
		json_next(out);
		text_append_json(out, *name);
	}
	buf_printf(out, "],\"more\":%s}\n", json_bool(filter.more));
	return true;
}

static bool answer_values(struct query *query, struct server_reply *reply, struct error *err)
{
	const char *keys[] = { query_text(query, "label"), NULL };
	if (!keys[0] || !text_is_clean(keys[0], strlen(keys[0])))
		return error_set(err, EINVAL, "label: give a label's name, such as host");
	struct filter filter;
	SCOPED(tally_deinit) struct tally tally = { keys, .event = query_text(query, "event") };
	if (!filter_init(&filter, query, err) || !tally_run(&tally, query, err))
		return false;
	struct buf *out = &reply->body;
	gist_open_reply(&tally.summary, NULL, out);
	json_text(out, "label", keys[0]);
	buf_puts(out, ",\"values\":[");
	vec_each(group, &tally.groups) {
		if (!filter_takes(&filter, tally_value(&tally, group, 0)))
			continue;
		json_next(out);
		buf_puts(out, "{");
		json_text(out, "value", tally_value(&tally, group, 0));
		json_whole(out, "total", group->totals[TALLY_SHOWN]);
		buf_puts(out, "}");
	}
	buf_printf(out, "],\"more\":%s}\n", json_bool(filter.more));
	return true;
}

void views_labels(void *context, const struct server_request *request, struct server_reply *reply)
{
	query_serve(context, request, reply,
		    (const char *[]){ VIEWS_PARAMETERS, "prefix", "limit", NULL }, answer_names);
}

void views_label_values(void *context, const struct server_request *request,
			struct server_reply *reply)
{
	query_serve(context, request, reply,
		    (const char *[]){ VIEWS_PARAMETERS, "label", "event", "prefix", "limit", NULL },
		    answer_values);
}
