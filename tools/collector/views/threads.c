// When each thread ran, waited and was throttled.
#include "tools/collector/json.h"
#include "tools/collector/views/outlines.h"
#include "tools/collector/views/tally.h"
#include "tools/collector/views/throttling.h"
#include "tools/collector/views/views.h"

#define USUAL_STEPS 300
#define USUAL_THREADS 50
#define NOT_THROTTLED UINT64_MAX

enum { KEY_HOST, KEY_PID, KEY_TID };
enum { DETAIL_PROCESS, DETAIL_THREAD, DETAIL_CGROUP }; // The last is the first of several.

static const char *const keys[] = { "host", "pid", "tid", NULL };
static const char *const details[] = { "process", "thread", THROTTLING_KEYS, NULL };

// The reply's list of cgroups, which grows as their threads are written.
struct cgroup_list {
	struct throttling *throttling;
	struct map places; // For each that has been met: its place from 1, or NOT_THROTTLED.
	size_t count;
	struct buf text;
};

static void cgroup_list_deinit(struct cgroup_list *list)
{
	map_deinit(&list->places);
	buf_deinit(&list->text);
}

// Frees the weights.
static void write_track(const char *key, int64_t *weights, size_t count, struct buf *out)
{
	int64_t total = 0;
	for (size_t i = 0; i < count; i++)
		total_add(&total, weights[i]);
	json_next(out);
	buf_printf(out, "\"%s\":{", key);
	json_whole(out, "total", total);
	steps_write(out, "weights", weights, count);
	buf_puts(out, "}");
	free(weights);
}

static uint64_t place_of(struct cgroup_list *list, const struct tally *tally,
			 const struct tally_group *thread)
{
	const char *values[THROTTLING_KEY_COUNT];
	for (size_t i = 0; i < THROTTLING_KEY_COUNT; i++)
		values[i] = tally_detail(tally, thread, DETAIL_CGROUP + i);
	struct throttled_cgroup *cgroup = throttling_find(list->throttling, values);
	if (!cgroup)
		return NOT_THROTTLED;
	if (map_get(&list->places, (uintptr_t)cgroup))
		return map_get(&list->places, (uintptr_t)cgroup);
	int64_t *weights = throttling_weights(list->throttling, cgroup, &tally->steps);
	map_put(&list->places, (uintptr_t)cgroup, weights ? ++list->count : NOT_THROTTLED);
	if (!weights)
		return NOT_THROTTLED;
	json_next(&list->text);
	buf_puts(&list->text, "{\"labels\":{");
	for (size_t i = 0; i < THROTTLING_KEY_COUNT; i++)
		if (*cgroup->values[i])
			json_text(&list->text, details[DETAIL_CGROUP + i], cgroup->values[i]);
	buf_puts(&list->text, "}");
	write_track("throttled", weights, tally->steps.count, &list->text);
	buf_puts(&list->text, "}");
	return list->count;
}

static void write_thread(const struct tally *tally, const struct tally_group *thread,
			 struct cgroup_list *cgroups, struct buf *out)
{
	SCOPED(buf_deinit) struct buf selector = { 0 };
	for (size_t i = 0; keys[i]; i++)
		outlines_add_term(&selector, keys[i], tally_value(tally, thread, i));
	json_next(out);
	buf_puts(out, "{");
	json_text(out, "host", tally_value(tally, thread, KEY_HOST));
	json_text(out, "process", tally_detail(tally, thread, DETAIL_PROCESS));
	json_whole(out, "pid", strtoll(tally_value(tally, thread, KEY_PID), NULL, 10));
	json_text(out, "thread", tally_detail(tally, thread, DETAIL_THREAD));
	json_whole(out, "tid", strtoll(tally_value(tally, thread, KEY_TID), NULL, 10));
	outlines_write_select(out, &selector);
	uint64_t place = place_of(cgroups, tally, thread);
	if (place == NOT_THROTTLED)
		buf_puts(out, ",\"cgroup\":null");
	else
		json_whole(out, "cgroup", (int64_t)place - 1);
	write_track("running", tally_weights(tally, thread, TALLY_RUNNING), tally->steps.count,
		    out);
	buf_puts(out, ",\"waits\":{");
	for (int part = TALLY_SLEEP; part < TALLY_PARTS; part++)
		if (thread->totals[part])
			write_track(tally_wait_kinds[part],
				    tally_weights(tally, thread, (enum tally_part)part),
				    tally->steps.count, out);
	buf_puts(out, "}}");
}

static bool answer(struct query *query, struct server_reply *reply, struct error *err)
{
	const char *event = query_text(query, "event");
	SCOPED(throttling_deinit) struct throttling throttling = { query };
	SCOPED(tally_deinit)
	struct tally tally = { .keys = keys,
			       .details = details,
			       .event = event && strcmp(event, WAIT_EVENT) != 0 ? event : NULL,
			       .of_threads = true,
			       .visit = throttling_add,
			       .context = &throttling };
	if (!tally_take_size(&tally, query, USUAL_STEPS, USUAL_THREADS, err) ||
	    !tally_run(&tally, query, err) ||
	    (tally.listed && !throttling_add_edges(&throttling, err)))
		return false;

	struct buf *out = &reply->body;
	SCOPED(cgroup_list_deinit) struct cgroup_list cgroups = { &throttling };
	gist_open_reply(&tally.summary, &tally.steps, out);
	buf_puts(out, ",\"threads\":[");
	for (size_t i = 0; i < tally.listed; i++) {
		write_thread(&tally, &tally.groups.items[i], &cgroups, out);
		if (!query_check(query, out->size + cgroups.text.size, err))
			return false;
	}
	buf_printf(out, "],\"more_threads\":%zu,\"cgroups\":[%s]}\n", tally.found - tally.listed,
		   buf_text(&cgroups.text));
	return true;
}

void views_threads(void *context, const struct server_request *request, struct server_reply *reply)
{
	query_serve(context, request, reply,
		    (const char *[]){ VIEWS_PARAMETERS, "event", "step", "limit", NULL }, answer);
}
