// A roster is what one collector knows first hand: the nodes whose latest poll came to it, and the
// uploads that it took. Other collectors add those nodes to their own.
#include "tools/collector/fleet/relay.h"

#include <errno.h>
#include <inttypes.h>
#include <zstd.h>

#include "base/text.h"

#define MAX_ROSTER_BYTES (256 * MIB) // Unpacked.
#define TRUST (3 * ROSTER_PERIOD) // That a poll is still held, if no later roster comes.

static char *topic_of(int64_t collector)
{
	return mem_printf("nodes/%" PRId64, collector);
}

static json_t *describe(const struct node *node, int64_t now)
{
	json_t *taken = json_array();
	map_each(slot, &node->taken)
		json_array_append_new(taken, json_integer((json_int_t)slot->key));
	json_int_t due = node->poll ? TRUST : node->due - now;
	return json_pack("{s:I, s:I, s:I, s:I, s:b, s:s, s:O, s:O, s:o}", "session",
			 (json_int_t)(node->polled ? node->session : 0), "number",
			 (json_int_t)node->number, "seen", (json_int_t)(node->seen - now), "due",
			 due, "paused", node->paused, "version", node->version, "labels",
			 node->labels, "addresses", node->addresses, "taken", taken);
}

static json_t *compose(struct fleet *fleet)
{
	FLEET_LOCKED(fleet);
	fleet->relay->roster_stale = false;
	json_t *nodes = json_array(), *keys = json_array();
	int64_t now = clock_monotonic();
	map_each(slot, &fleet->nodes) {
		const struct node *node = slot_pointer(slot);
		if (node->here)
			json_array_append_new(nodes, describe(node, now));
	}
	vec_each(key, &fleet->process_keys.entries)
		json_array_append_new(keys, json_string(key->data));
	return json_pack("{s:I, s:o, s:o, s:o}", "now", (json_int_t)clock_wall(), "nodes", nodes,
			 "process_keys", keys, "uploads", json_copy(fleet->uploads));
}

static bool put(struct fleet *fleet, const json_t *roster, struct error *err)
{
	SCOPED(mem_release) char *text = json_dumps(roster, JSON_COMPACT);
	SCOPED(mem_release) char *topic = topic_of(fleet->relay->id);
	if (!text)
		return error_set(err, EINVAL, "the list of nodes is not text");
	size_t room = ZSTD_compressBound(strlen(text));
	SCOPED(mem_release) void *packed = mem_resize(NULL, room, 1);
	size_t size = ZSTD_compress(packed, room, text, strlen(text), 1);
	if (ZSTD_isError(size))
		return error_set(err, ENOMEM, "pack the list of nodes: %s",
				 ZSTD_getErrorName(size));
	return relay_put(fleet, topic, "roster", packed, size, FLEET_MEMORY_OF_NODES, err);
}

bool roster_write(struct fleet *fleet, struct error *err)
{
	json_auto_t *roster = compose(fleet);
	bool ok = put(fleet, roster, err);
	struct relay *relay = fleet->relay;
	FLEET_LOCKED(fleet);
	relay->roster_at = ok ? clock_monotonic() : 0;
	relay->roster_number += ok;
	relay->board_stale |= ok;
	return ok;
}

// Needs the lock. Of the sessions of one host, one that polls comes first, and then the latest.
static bool outranks(const struct node *node, const struct node *other, int64_t now)
{
	if (!other || !other->polled)
		return true;
	if (node_is_connected(node, now) != node_is_connected(other, now))
		return node_is_connected(node, now);
	return node->polled > other->polled;
}

static void take_node(struct fleet *fleet, json_t *item, int64_t written)
{
	json_t *labels = json_object_get(item, "labels"),
	       *addresses = json_object_get(item, "addresses");
	if (!node_check_identity(labels, addresses, &(struct error){ 0 }))
		return;
	int64_t session = member_number(item, "session"), number = member_number(item, "number");
	int64_t seen = written + member_span(item, "seen"), now = clock_monotonic();
	FLEET_LOCKED(fleet);
	struct node *newest = node_of_host(fleet, member_text(labels, "host"));
	struct node *node = session ? map_get_pointer(&fleet->nodes, (uint64_t)session) : newest;
	if (!node) {
		node = node_add(fleet, session ? session : fleet_random_id(), json_incref(labels),
				json_incref(addresses));
		if (!node)
			return;
		node->seen = seen;
	}
	node->seen = MAX(node->seen, seen);
	if (!session || number < node->number || (number == node->number && node->here))
		return;
	node->here = false;
	node->polled = number > node->number || !node->polled ? (seen ? seen : 1) : node->polled;
	node->number = number;
	node->paused = json_is_true(json_object_get(item, "paused"));
	text_copy(node->version, sizeof(node->version), member_text(item, "version"));
	poll_confirm(node, json_object_get(item, "taken"));
	poll_move_away(fleet, node, written + member_span(item, "due"));
	node_make_newest(fleet, outranks(node, newest, now) ? node : newest);
}

// Needs the lock.
static void take_uploads(struct fleet *fleet, struct peer *peer, const json_t *roster,
			 int64_t written)
{
	json_decref(peer->uploads);
	peer->uploads = json_incref(json_object_get(roster, "uploads"));
	const char *host;
	json_t *record;
	json_object_foreach(peer->uploads, host, record) {
		struct node *node = node_of_host(fleet, host);
		int64_t age;
		if (node && !__builtin_sub_overflow(member_number(roster, "now"),
						    member_number(record, "last"), &age))
			node->seen = MAX(node->seen, written - MIN(MAX(age, 0), DAY));
	}
	const json_t *keys = json_object_get(roster, "process_keys");
	for (size_t i = 0; i < json_array_size(keys); i++)
		if (json_is_string(json_array_get(keys, i)))
			nodes_note_process_key(fleet, json_string_value(json_array_get(keys, i)));
}

static bool unpack(void *context, const struct store_note *note, struct error *err)
{
	(void)err;
	json_t **roster = context;
	unsigned long long size = ZSTD_getFrameContentSize(note->data, note->size);
	if (*roster || !size || size > MAX_ROSTER_BYTES)
		return true;
	SCOPED(mem_release) char *text = mem_resize(NULL, size, 1);
	if (ZSTD_decompress(text, size, note->data, note->size) == size)
		*roster = json_loadb(text, size, 0, NULL);
	return true;
}

bool roster_read(struct fleet *fleet, struct peer *peer, int64_t written, struct error *err)
{
	SCOPED(mem_release) char *topic = topic_of(peer->id);
	json_auto_t *roster = NULL;
	if (!store_list_notes(fleet->store, topic, clock_wall(), unpack, &roster, err))
		return false;
	const json_t *nodes = json_object_get(roster, "nodes");
	for (size_t i = 0; i < json_array_size(nodes); i++)
		take_node(fleet, json_array_get(nodes, i), written);
	FLEET_LOCKED(fleet);
	take_uploads(fleet, peer, roster, written);
	return true;
}
