// Holds each agent's poll until there is an order for it. An order is sent again with every poll
// until the agent confirms it, because a reply can be lost on the way.
#include "tools/collector/fleet/state.h"

#include <errno.h>

#include "base/text.h"
#include "tools/collector/json.h"

#define MAX_WAIT MINUTE
#define TIME_TO_POLL_AGAIN (10 * SECOND)
#define TIME_TO_RECONNECT SECOND
#define MAX_ADDRESSES 32

static void write_orders(struct node *node, struct server_reply *reply)
{
	reply->content_type = JSON_TYPE;
	buf_puts(&reply->body, "{\"orders\":[");
	vec_each(trigger, &node->offered) {
		json_next(&reply->body);
		buf_puts(&reply->body, (*trigger)->order);
	}
	buf_puts(&reply->body, "]}\n");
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
	write_orders(node, node->poll_reply);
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

void polls_answer_due(struct fleet *fleet, int64_t now)
{
	map_each(slot, &fleet->nodes) {
		struct node *node = slot_pointer(slot);
		if (node->due <= now)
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
}

static bool check_identity(json_t *labels, json_t *addresses, struct error *err)
{
	const char *key, *host = json_string_value(json_object_get(labels, "host"));
	json_t *value;
	if (!host || !*host || strlen(host) > FLEET_MAX_HOST || !text_is_clean(host, strlen(host)))
		return error_set(err, EINVAL, "labels: host is printable text of up to %d bytes",
				 FLEET_MAX_HOST);
	if (json_object_size(labels) > PROFILE_MAX_LABELS ||
	    json_array_size(addresses) > MAX_ADDRESSES)
		return error_set(err, EINVAL, "there are at most %d labels and %d addresses",
				 PROFILE_MAX_LABELS, MAX_ADDRESSES);
	json_object_foreach(labels, key, value)
		if (!json_is_string(value))
			return error_set(err, EINVAL, "labels: %.64s is not text", key);
	bool texts = json_is_array(addresses);
	for (size_t i = 0; i < json_array_size(addresses); i++)
		texts = texts && json_is_string(json_array_get(addresses, i));
	return texts || error_set(err, EINVAL, "addresses: it is a list of texts");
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
	if (!check_identity(labels, addresses, err))
		return false;

	FLEET_LOCKED(fleet);
	int64_t now = clock_monotonic();
	struct node *node = map_get_pointer(&fleet->nodes, (uint64_t)session);
	if (!node &&
	    !(node = node_add(fleet, session, json_deep_copy(labels), json_deep_copy(addresses))))
		return error_set(err, EAGAIN, "the collector has no room for more nodes");
	node_note_alive(fleet, node, now);
	answer_held(fleet, node); // One that the agent gave up on, which a proxy kept open.
	for (size_t i = 0; i < MIN(json_array_size(taken), FLEET_MAX_TRIGGERS); i++)
		poll_withdraw(node, json_integer_value(json_array_get(taken, i)));
	if (node->offered.count || wait <= 0) {
		write_orders(node, reply);
		return true;
	}
	server_defer(request);
	node->poll = request;
	node->poll_reply = reply;
	node->due = now + MIN(wait, MAX_WAIT);
	map_put_pointer(&fleet->polls, (uintptr_t)request, node);
	return true;
}
