// Holds each agent's poll until there is an order for it. An order is sent again with every poll
// until the agent confirms it, because a reply can be lost on the way.
#include "tools/collector/fleet/state.h"

#include <errno.h>
#include <inttypes.h>

#include "base/text.h"
#include "tools/collector/json.h"

#define MAX_WAIT MINUTE
#define TIME_TO_POLL_AGAIN (10 * SECOND)
#define TIME_TO_RECONNECT SECOND
#define MAX_TAKEN 1024

struct stamp {
	char text[PAUSE_STAMP_BYTES];
};

static struct stamp stamp_of(const struct pause *pause)
{
	struct stamp stamp = { "" };
	if (pause)
		snprintf(stamp.text, sizeof(stamp.text), "%s-%" PRId64, pause->id, pause->since);
	return stamp;
}

static bool pause_differs(const struct fleet *fleet, struct node *node)
{
	return node->can_pause && strcmp(node->stamp, stamp_of(pause_of(fleet, node)).text) != 0;
}

// Another collector may have told it of a change that this one has yet to read.
static bool has_pause_news(const struct fleet *fleet, struct node *node)
{
	return (!fleet->relay || fleet->pauses_read > node->polled) && pause_differs(fleet, node);
}

static bool has_news(const struct fleet *fleet, struct node *node)
{
	return node->offered.count || relay_write_orders(fleet, node, NULL) ||
	       has_pause_news(fleet, node);
}

static void write_pause(const struct pause *pause, struct buf *out)
{
	buf_puts(out, pause ? ",\"pause\":{" : ",\"pause\":null");
	if (!pause)
		return;
	json_text(out, "stamp", stamp_of(pause).text);
	json_text(out, "reason", pause->reason);
	int64_t left = pause->until - clock_wall();
	if (pause->until != INT64_MAX)
		json_whole(out, "left", MAX(left, 0));
	buf_puts(out, "}");
}

static void write_orders(const struct fleet *fleet, struct node *node, struct server_reply *reply)
{
	reply->content_type = JSON_TYPE;
	buf_puts(&reply->body, "{\"orders\":[");
	vec_each(trigger, &node->offered) {
		json_next(&reply->body);
		buf_puts(&reply->body, (*trigger)->order);
	}
	relay_write_orders(fleet, node, &reply->body);
	buf_puts(&reply->body, "]");
	if (has_pause_news(fleet, node))
		write_pause(pause_of(fleet, node), &reply->body);
	buf_puts(&reply->body, "}\n");
	node->due = clock_monotonic() + TIME_TO_POLL_AGAIN;
}

static void release(struct fleet *fleet, struct node *node)
{
	map_remove(&fleet->polls, (uintptr_t)node->poll);
	server_resume(node->poll);
	node->poll = NULL;
}

static void answer_held(struct fleet *fleet, struct node *node)
{
	if (!node->poll)
		return;
	write_orders(fleet, node, node->poll_reply);
	release(fleet, node);
}

void poll_offer(struct fleet *fleet, struct node *node, struct trigger *trigger)
{
	vec_push(&node->offered, trigger);
	answer_held(fleet, node);
}

void poll_withdraw(struct node *node, int64_t order)
{
	for (size_t i = node->offered.count; i--;)
		if (node->offered.items[i]->id == order)
			vec_remove(&node->offered, i, 1);
}

void poll_confirm(struct node *node, const json_t *taken)
{
	map_deinit(&node->taken);
	for (size_t i = 0; i < MIN(json_array_size(taken), MAX_TAKEN); i++)
		map_put(&node->taken, (uint64_t)json_integer_value(json_array_get(taken, i)), 1);
	for (size_t i = node->offered.count; i--;)
		if (map_get(&node->taken, (uint64_t)node->offered.items[i]->id))
			vec_remove(&node->offered, i, 1);
}

void poll_move_away(struct fleet *fleet, struct node *node, int64_t due)
{
	answer_held(fleet, node);
	node->due = due;
}

void polls_answer_due(struct fleet *fleet, int64_t now)
{
	map_each(slot, &fleet->nodes) {
		struct node *node = slot_pointer(slot);
		if (node->poll && (node->due <= now || has_news(fleet, node)))
			answer_held(fleet, node);
	}
}

void fleet_abandon_poll(struct fleet *fleet, const struct server_request *request)
{
	FLEET_LOCKED(fleet);
	struct node *node = map_get_pointer(&fleet->polls, (uintptr_t)request);
	if (!node)
		return;
	server_reply_line(node->poll_reply, 503, "the collector is stopping");
	node->due = clock_monotonic() + TIME_TO_RECONNECT;
	release(fleet, node);
	relay_tell(fleet, RELAY_NODES);
}

// Other collectors hear at once of what would change their choice of nodes.
static void note_poll(struct fleet *fleet, struct node *node, const json_t *poll, int64_t now)
{
	bool paused = json_is_true(json_object_get(poll, "paused"));
	if (!node->here || !node_is_connected(node, now) || paused != node->paused)
		relay_tell(fleet, RELAY_NODES);
	node->here = true;
	node->seen = node->polled = now;
	node->number = member_number(poll, "number");
	node->paused = paused;
	node->can_pause = json_is_string(json_object_get(poll, "pause"));
	text_copy(node->stamp, sizeof(node->stamp), member_text(poll, "pause"));
	const char *version = member_text(poll, "version");
	text_copy(node->version, sizeof(node->version),
		  strlen(version) < sizeof(node->version) ? version : "");
	poll_confirm(node, json_object_get(poll, "taken"));
	node_make_newest(fleet, node);
	if (pause_differs(fleet, node) && !has_pause_news(fleet, node))
		relay_tell(fleet, RELAY_DOUBT);
}

bool fleet_poll(struct fleet *fleet, const struct server_request *request,
		struct server_reply *reply, struct error *err)
{
	json_error_t problem;
	json_t *labels, *addresses, *taken;
	json_int_t session, wait;
	const char *text = request->body.size ? (const char *)request->body.data : "";
	json_auto_t *poll = json_loadb(text, request->body.size, 0, &problem);
	if (!poll || json_unpack_ex(poll, &problem, 0, "{s:I, s:I, s:o, s:o, s:o}", "session",
				    &session, "wait", &wait, "labels", &labels, "addresses",
				    &addresses, "taken", &taken) < 0)
		return error_set(err, EINVAL, "not an agent's poll: %s", problem.text);
	if (!node_check_identity(labels, addresses, err))
		return false;

	FLEET_LOCKED(fleet);
	int64_t now = clock_monotonic();
	struct node *node = map_get_pointer(&fleet->nodes, (uint64_t)session);
	if (!node &&
	    !(node = node_add(fleet, session, json_deep_copy(labels), json_deep_copy(addresses))))
		return error_set(err, EAGAIN, "the collector has no room for more nodes");
	answer_held(fleet, node); // One that the agent gave up on, which a proxy kept open.
	note_poll(fleet, node, poll, now);
	if (wait <= 0 || has_news(fleet, node)) {
		write_orders(fleet, node, reply);
		return true;
	}
	server_defer(request);
	node->poll = request;
	node->poll_reply = reply;
	node->due = now + MIN(wait, MAX_WAIT);
	map_put_pointer(&fleet->polls, (uintptr_t)request, node);
	return true;
}
