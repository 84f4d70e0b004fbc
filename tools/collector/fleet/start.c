// Starts a trigger: checks what is asked, chooses the nodes, and offers them the order.
#include "tools/collector/fleet/state.h"

#include <errno.h>

#include "base/text.h"
#include "base/units.h"
#include "tools/collector/json.h"
#include "tools/collector/query.h"

#define DEFAULT_TIMEOUT (20 * SECOND)
#define MAX_TIMEOUT (10 * MINUTE)
#define MAX_AHEAD HOUR
#define TIME_TO_RETURN (40 * SECOND) // For agents that backed off while the collector was away.

bool fleet_read_duration(const char *name, const char *text, int64_t most, int64_t *value,
			 struct error *err)
{
	if (text && !units_parse_duration(text, value, err))
		return error_wrap(err, "%s", name);
	return !text || (*value > 0 && *value <= most) ||
	       error_set(err, EINVAL, "%s: it is more than 0 and at most %s", name,
			 units_duration(most).text);
}

static bool read_time(const char *name, const char *text, int64_t now, int64_t *time,
		      struct error *err)
{
	return !text || units_parse_time(text, now, time, err) || error_wrap(err, "%s", name);
}

bool fleet_check_text(const char *name, const char *text, size_t most, struct error *err)
{
	return !text || (strlen(text) <= most && text_is_clean(text, strlen(text))) ||
	       error_set(err, EINVAL, "%s: it is printable UTF-8 of at most %zu bytes", name, most);
}

// Each agent works out its own window, by its own clock. This finds only how long that may take.
static bool read_request(const struct fleet_request *what, int64_t *patience, struct error *err)
{
	int64_t now = clock_wall(), since = 0, until = now, ahead = 0, timeout = DEFAULT_TIMEOUT,
		unused = 1;
	if (!fleet_read_duration("last", what->last, 3650 * DAY, &unused, err) ||
	    !fleet_read_duration("for", what->forward, MAX_AHEAD, &ahead, err) ||
	    !fleet_read_duration("timeout", what->timeout, MAX_TIMEOUT, &timeout, err) ||
	    !read_time("since", what->since, now, &since, err) ||
	    !read_time("until", what->until, now, &until, err) ||
	    !fleet_check_text("name", what->name, FLEET_MAX_NAME, err) ||
	    !fleet_check_text("reason", what->reason, FLEET_MAX_REASON, err))
		return false;
	if (what->frequency && !(units_parse_integer(what->frequency, &unused, err) && unused > 0))
		return error_set(err, EINVAL, "frequency: \"%.64s\" is not a number above 0",
				 what->frequency);
	if (what->off_cpu && strcmp(what->off_cpu, "false") != 0 &&
	    (strcmp(what->off_cpu, "true") != 0 || !what->forward))
		return error_set(err, EINVAL, "off_cpu: it is true or false, and true needs for");
	if (until > now + MAX_AHEAD)
		return error_set(err, EINVAL, "until: it is at most %s from now",
				 units_duration(MAX_AHEAD).text);
	*patience = MAX(until, now) - now + ahead + timeout;
	return true;
}

bool fleet_check_request(const struct fleet_request *what, struct error *err)
{
	bool ok = read_request(what, &(int64_t){ 0 }, err);
	err->code = EINVAL;
	return ok;
}

// It has no name, so that the agents send no copies of their own.
static char *write_order(const struct fleet_request *what, int64_t id, int64_t patience)
{
	const struct server_pair parameters[] = {
		{ "last", what->last },		  { "since", what->since },
		{ "until", what->until },	  { "for", what->forward },
		{ "frequency", what->frequency }, { "select", what->select },
		{ "reason", what->reason },	  { "off_cpu", what->off_cpu },
	};
	struct buf out = { 0 };
	buf_puts(&out, "{");
	json_whole(&out, "id", id);
	json_whole(&out, "patience", patience);
	buf_puts(&out, ",\"parameters\":{");
	for (size_t i = 0; i < ARRAY_SIZE(parameters); i++)
		if (parameters[i].value)
			json_text(&out, parameters[i].name, parameters[i].value);
	buf_puts(&out, "}}");
	return buf_text(&out);
}

static char *invent_name(int64_t id)
{
	return mem_printf("trigger-%.19sZ-%06x", units_time(clock_wall()).text,
			  (unsigned)(id & 0xffffff));
}

struct choice {
	const struct selector *selector;
	VEC(const char *) node_keys; // Of the selector: those that nodes have and processes do not.
	const struct node *node;
	VEC(struct node *) chosen;
};

static void choice_deinit(struct choice *choice)
{
	vec_free(&choice->node_keys);
	vec_free(&choice->chosen);
}

// NULL leaves the term to the agent.
static const char *look_up(void *context, const char *key)
{
	const struct choice *choice = context;
	vec_each(node_key, &choice->node_keys) {
		if (strcmp(*node_key, key) == 0) {
			const char *value =
				json_string_value(json_object_get(choice->node->labels, key));
			return value ? value : "";
		}
	}
	return NULL;
}

static bool choose(struct fleet *fleet, struct choice *choice, int64_t now, struct error *err)
{
	const char *key;
	for (size_t i = 0; (key = selector_key(choice->selector, i)); i++)
		if (nodes_label_kind(fleet, key) == FLEET_NODE_LABEL)
			vec_push(&choice->node_keys, key);
	size_t known = 0;
	map_each(slot, &fleet->nodes) {
		struct node *node = slot_pointer(slot);
		if (!node_counts(fleet, node, now))
			continue;
		known++;
		choice->node = node;
		enum selector_verdict verdict =
			selector_test(choice->selector, look_up, choice, true);
		if (verdict == SELECTOR_TOO_COSTLY)
			return error_set(err, EINVAL, FLEET_TOO_COSTLY);
		if (verdict == SELECTOR_YES)
			vec_push(&choice->chosen, node);
	}
	if (!known)
		return error_set(err, ENOENT, "no agent is connected to this collector");
	return choice->chosen.count ||
	       error_set(err, ENOENT, "the selector matches no node of the %zu that are known",
			 known);
}

static bool any_connected(const struct choice *choice, int64_t now)
{
	vec_each(node, &choice->chosen)
		if (node_is_connected(*node, now))
			return true;
	return false;
}

bool fleet_trigger(struct fleet *fleet, const struct fleet_request *what,
		   const struct server_request *request, struct server_reply *reply,
		   struct error *err)
{
	int64_t patience;
	SCOPED(selector_release)
	struct selector *selector = selector_create(what->select ? what->select : "", err);
	if (!selector || !read_request(what, &patience, err)) {
		err->code = EINVAL;
		return false;
	}
	FLEET_LOCKED(fleet);
	int64_t now = clock_monotonic(), id = fleet_random_id();
	if (!fleet->running)
		return error_set(err, EAGAIN, "the collector is stopping");
	if (fleet->triggers.count == FLEET_MAX_TRIGGERS)
		return error_set(err, EAGAIN, "%d triggers are running already; try again",
				 FLEET_MAX_TRIGGERS);
	SCOPED(choice_deinit) struct choice choice = { selector };
	if (!choose(fleet, &choice, now, err))
		return false;
	// With no caller to see it fail, it would be lost.
	if (!request && now - fleet->began < TIME_TO_RETURN && !any_connected(&choice, now))
		return error_set(
			err, EAGAIN,
			"the collector has just started, and the nodes have not connected yet");

	struct trigger *trigger = mem_zeroed(1, sizeof(*trigger));
	*trigger = (struct trigger){ .id = id,
				     .began = now,
				     .deadline = now + patience,
				     .order = write_order(what, id, patience),
				     .name = what->name ? mem_string(what->name) : invent_name(id),
				     .reason = mem_string(what->reason ? what->reason : ""),
				     .request = request,
				     .reply = reply,
				     .merge = merge_create(&(struct view){ 0 }) };
	pthread_mutex_init(&trigger->merge_lock, NULL);
	vec_each(node, &choice.chosen) {
		map_put_pointer(&trigger->waiting, (uint64_t)(*node)->session, *node);
		(*node)->awaited++;
		poll_offer(fleet, *node, trigger);
	}
	if (request)
		server_defer(request);
	vec_push(&fleet->triggers, trigger);
	fleet->started++;
	relay_tell(fleet, RELAY_TRIGGERS);
	pthread_cond_signal(&fleet->changed);
	return true;
}
