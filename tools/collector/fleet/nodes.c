// Which nodes there are, and what they are called.
#include "tools/collector/fleet/state.h"

#include <ctype.h>

#define MAX_NODE_BYTES (64 * MIB)
#define BYTES_PER_NODE 1024
#define BYTES_PER_MEMBER 160 // Of a JSON object, beyond its texts.
#define MAX_PROCESS_KEYS 256

static uint64_t hash_host(const char *host)
{
	return hash_bytes(host, strlen(host));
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
	free(node);
}

bool node_is_connected(const struct node *node, int64_t now)
{
	return node->poll || now < node->due;
}

bool node_counts(const struct fleet *fleet, const struct node *node, int64_t now)
{
	return node_is_connected(node, now) ||
	       (now - node->seen < FLEET_MEMORY_OF_NODES &&
		map_get_pointer(&fleet->newest, hash_host(node->host)) == node);
}

void node_note_alive(struct fleet *fleet, struct node *node, int64_t now)
{
	node->seen = now;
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

static void note_process_keys(struct fleet *fleet, const struct profile *snapshot)
{
	vec_each(process, &snapshot->processes) {
		size_t count;
		const struct profile_label *labels =
			profile_labels(snapshot, process->labels, &count);
		for (size_t i = 0;
		     i < count && fleet->process_keys.entries.count < MAX_PROCESS_KEYS; i++) {
			const char *key = profile_text(snapshot, labels[i].key);
			if (strcmp(key, "host") != 0)
				strtab_add(&fleet->process_keys, key, strlen(key));
		}
	}
}

void fleet_note_snapshot(struct fleet *fleet, const struct profile *snapshot)
{
	const char *host = profile_label_value(snapshot, snapshot->labels, "host");
	if (snapshot->kind != PROFILE_REGULAR || !host || strlen(host) > FLEET_MAX_HOST)
		return;
	FLEET_LOCKED(fleet);
	note_process_keys(fleet, snapshot);
	struct node *node = map_get_pointer(&fleet->newest, hash_host(host));
	if (node) {
		node->seen = clock_monotonic();
		return;
	}
	size_t count;
	const struct profile_label *labels = profile_labels(snapshot, snapshot->labels, &count);
	json_t *object = json_object();
	for (size_t i = 0; i < count; i++)
		json_object_set_new_nocheck(
			object, profile_text(snapshot, labels[i].key),
			json_string_nocheck(profile_text(snapshot, labels[i].value)));
	node_add(fleet, fleet_random_id(), object, json_array());
}

enum fleet_label nodes_label_kind(const struct fleet *fleet, const char *key)
{
	if (strtab_find(&fleet->process_keys, key, strlen(key), &(uint32_t){ 0 }))
		return FLEET_PROCESS_LABEL;
	map_each(slot, &fleet->nodes) {
		const struct node *node = slot_pointer(slot);
		if (json_object_get(node->labels, key))
			return FLEET_NODE_LABEL;
	}
	return FLEET_UNKNOWN_LABEL;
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
