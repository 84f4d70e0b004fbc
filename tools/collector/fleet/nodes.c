// Which nodes there are, and what they are called.
#include "tools/collector/fleet/state.h"

#include <ctype.h>
#include <errno.h>

#include "base/text.h"

#define MAX_NODE_BYTES (64 * MIB)
#define BYTES_PER_NODE 1024
#define BYTES_PER_MEMBER 160 // Of a JSON object, beyond its texts.
#define MAX_PROCESS_KEYS 256
#define MAX_ADDRESSES 32

static uint64_t hash_host(const char *host)
{
	return hash_bytes(host, strlen(host));
}

bool node_check_identity(json_t *labels, json_t *addresses, struct error *err)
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

static const char *look_up(void *labels, const char *key)
{
	return json_string_value(json_object_get(labels, key));
}

enum selector_verdict node_labels_test(json_t *labels, const struct selector *selector)
{
	return selector_test(selector, look_up, labels, false);
}

struct node *node_add(struct fleet *fleet, int64_t session, json_t *labels, json_t *addresses)
{
	size_t bytes = BYTES_PER_NODE + json_dumpb(labels, NULL, 0, 0) +
		       json_dumpb(addresses, NULL, 0, 0) +
		       (json_object_size(labels) + json_array_size(addresses)) * BYTES_PER_MEMBER;
	if (fleet->node_bytes + bytes > MAX_NODE_BYTES) {
		json_decref(labels);
		json_decref(addresses);
		return NULL;
	}
	struct node *node = mem_zeroed(1, sizeof(*node));
	*node = (struct node){ session,	  labels,
			       addresses, json_string_value(json_object_get(labels, "host")),
			       bytes,	  clock_monotonic() };
	fleet->node_bytes += bytes;
	map_put_pointer(&fleet->nodes, (uint64_t)session, node);
	map_put_pointer(&fleet->newest, hash_host(node->host), node);
	return node;
}

static void remove_node(struct fleet *fleet, struct node *node)
{
	if (map_get_pointer(&fleet->newest, hash_host(node->host)) == node)
		map_remove(&fleet->newest, hash_host(node->host));
	map_remove(&fleet->nodes, (uint64_t)node->session);
	fleet->node_bytes -= node->bytes;
	json_decref(node->labels);
	json_decref(node->addresses);
	vec_free(&node->offered);
	map_deinit(&node->taken);
	free(node);
}

bool node_is_connected(const struct node *node, int64_t now)
{
	return node->poll || now < node->due;
}

bool node_counts(const struct fleet *fleet, const struct node *node, int64_t now)
{
	return node_is_connected(node, now) ||
	       (now - FLEET_MEMORY_OF_NODES < node->seen &&
		map_get_pointer(&fleet->newest, hash_host(node->host)) == node);
}

struct node *node_of_host(const struct fleet *fleet, const char *host)
{
	return map_get_pointer(&fleet->newest, hash_host(host));
}

void node_make_newest(struct fleet *fleet, struct node *node)
{
	map_put_pointer(&fleet->newest, hash_host(node->host), node);
}

void nodes_forget_old(struct fleet *fleet, int64_t now)
{
	VEC(struct node *) old = { 0 };
	map_each(slot, &fleet->nodes) {
		struct node *node = slot_pointer(slot);
		if (!node->awaited && !node_counts(fleet, node, now))
			vec_push(&old, node);
	}
	vec_each(node, &old)
		remove_node(fleet, *node);
	vec_free(&old);
}

void nodes_note_process_key(struct fleet *fleet, const char *key)
{
	if (fleet->process_keys.entries.count < MAX_PROCESS_KEYS && strcmp(key, "host") != 0)
		strtab_add(&fleet->process_keys, key, strlen(key));
}

static void note_process_keys(struct fleet *fleet, const struct profile *snapshot)
{
	vec_each(process, &snapshot->processes) {
		size_t count;
		const struct profile_label *labels =
			profile_labels(snapshot, process->labels, &count);
		for (size_t i = 0; i < count; i++)
			nodes_note_process_key(fleet, profile_text(snapshot, labels[i].key));
	}
}

static void note_snapshot(struct fleet *fleet, const struct profile *snapshot, json_t *quality,
			  int64_t arrival)
{
	const char *host = profile_label_value(snapshot, snapshot->labels, "host");
	if (snapshot->kind != PROFILE_REGULAR || !host || strlen(host) > FLEET_MAX_HOST)
		return;
	FLEET_LOCKED(fleet);
	note_process_keys(fleet, snapshot);
	uploads_note(fleet, host, snapshot, quality, arrival);
	struct node *node = node_of_host(fleet, host);
	if (!node) {
		size_t count;
		const struct profile_label *labels =
			profile_labels(snapshot, snapshot->labels, &count);
		json_t *object = json_object();
		for (size_t i = 0; i < count; i++)
			json_object_set_new_nocheck(
				object, profile_text(snapshot, labels[i].key),
				json_string_nocheck(profile_text(snapshot, labels[i].value)));
		if (!(node = node_add(fleet, fleet_random_id(), object, json_array())))
			return;
		relay_tell(fleet, RELAY_NODES);
	}
	node->seen = clock_monotonic() - (clock_wall() - arrival);
	node->here |= !node->polled;
}

void fleet_note_snapshot(struct fleet *fleet, const struct profile *snapshot)
{
	json_auto_t *quality = uploads_assess(snapshot);
	note_snapshot(fleet, snapshot, quality, clock_wall());
}

void nodes_recall_snapshot(struct fleet *fleet, const struct profile *snapshot)
{
	int64_t now = clock_wall();
	note_snapshot(fleet, snapshot, NULL, MIN(snapshot->end, now));
}

bool nodes_have_label(const struct fleet *fleet, const char *key)
{
	map_each(slot, &fleet->nodes) {
		const struct node *node = slot_pointer(slot);
		if (json_object_get(node->labels, key))
			return true;
	}
	return false;
}

enum fleet_label nodes_label_kind(const struct fleet *fleet, const char *key)
{
	if (strtab_find(&fleet->process_keys, key, strlen(key), &(uint32_t){ 0 }))
		return FLEET_PROCESS_LABEL;
	return nodes_have_label(fleet, key) ? FLEET_NODE_LABEL : FLEET_UNKNOWN_LABEL;
}

enum fleet_label fleet_label_kind(struct fleet *fleet, const char *key)
{
	FLEET_LOCKED(fleet);
	return nodes_label_kind(fleet, key);
}

static bool is_called(const struct node *node, const char *word)
{
	for (size_t i = 0; i < json_array_size(node->addresses); i++)
		if (strcasecmp(json_string_value(json_array_get(node->addresses, i)), word) == 0)
			return true;
	return strcasecmp(node->host, word) == 0;
}

// Whether `full` is `name` and a domain.
static bool is_short_for(const char *name, const char *full)
{
	size_t length = strlen(name);
	return strncasecmp(name, full, length) == 0 && full[length] == '.' &&
	       !isdigit((unsigned char)full[length + 1]);
}

void fleet_find_hosts(struct fleet *fleet, const char *word, struct strtab *hosts)
{
	FLEET_LOCKED(fleet);
	for (int loosely = 0; loosely < 2 && !hosts->entries.count; loosely++) {
		map_each(slot, &fleet->nodes) {
			const struct node *node = slot_pointer(slot);
			if (loosely ? is_short_for(word, node->host) ||
					      is_short_for(node->host, word)
				    : is_called(node, word))
				strtab_add(hosts, node->host, strlen(node->host));
		}
	}
}
