// The list of nodes, for the API. It is copied under the lock, and matched and written without it.
#include "tools/collector/fleet/state.h"

#include <errno.h>

#include "base/text.h"
#include "tools/collector/json.h"

struct listed {
	json_t *labels, *addresses;
	const char *host;
	int64_t last_contact;
	bool connected, paused;
	char version[NODE_VERSION_BYTES], pause[PAUSE_ID_BYTES];
};

struct listing {
	VEC(struct listed) nodes;
	json_t *uploads; // A list: this collector's records, and each other's.
};

static void listing_deinit(struct listing *listing)
{
	vec_each(node, &listing->nodes) {
		json_decref(node->labels);
		json_decref(node->addresses);
	}
	vec_free(&listing->nodes);
	json_decref(listing->uploads);
}

static void copy_nodes(struct fleet *fleet, struct listing *listing, int64_t wall)
{
	FLEET_LOCKED(fleet);
	int64_t now = clock_monotonic();
	map_each(slot, &fleet->nodes) {
		struct node *node = slot_pointer(slot);
		if (!node_counts(fleet, node, now))
			continue;
		const struct pause *pause = pause_of(fleet, node);
		struct listed copy = {
			json_incref(node->labels), json_incref(node->addresses), node->host,
			node->seen - now + wall,   node_is_connected(node, now), node->paused
		};
		text_copy(copy.version, sizeof(copy.version), node->version);
		text_copy(copy.pause, sizeof(copy.pause), pause ? pause->id : "");
		vec_push(&listing->nodes, copy);
	}
	json_array_append_new(listing->uploads, json_copy(fleet->uploads));
	vec_each(peer, &fleet->peers)
		json_array_append(listing->uploads, (*peer)->uploads);
}

static int compare_hosts(const void *left, const void *right)
{
	const struct listed *a = left, *b = right;
	int order = strcmp(a->host, b->host);
	return order ? order : COMPARE(b->last_contact, a->last_contact);
}

static void write_identity(const struct listed *node, struct buf *out)
{
	const char *key;
	json_t *value;
	json_text(out, "host", node->host);
	buf_puts(out, ",\"labels\":{");
	json_object_foreach(node->labels, key, value)
		json_text(out, key, json_string_value(value));
	buf_puts(out, "},\"addresses\":[");
	for (size_t i = 0; i < json_array_size(node->addresses); i++) {
		json_next(out);
		text_append_json(out, json_string_value(json_array_get(node->addresses, i)));
	}
	buf_puts(out, "]");
}

static void write_node(const struct listed *node, const json_t *sources, int64_t now,
		       struct buf *out)
{
	struct uploads uploads = uploads_add_up(sources, node->host, now);
	const json_t *latest = uploads.latest;
	json_next(out);
	buf_puts(out, "{");
	write_identity(node, out);
	buf_printf(out, ",\"connected\":%s", json_bool(node->connected));
	json_whole(out, "last_contact", MAX(node->last_contact, member_number(latest, "last")));
	if (latest)
		json_whole(out, "last_upload", member_number(latest, "last"));
	else
		buf_puts(out, ",\"last_upload\":null");
	json_text(out, "version", *node->version ? node->version : member_text(latest, "version"));
	json_text(out, "kernel", member_text(latest, "kernel"));
	json_text(out, "arch", member_text(latest, "arch"));
	json_whole(out, "cpus", strtoll(member_text(latest, "cpus"), NULL, 10));
	buf_printf(out, ",\"paused\":%s", json_bool(node->paused));
	if (*node->pause)
		json_text(out, "pause", node->pause);
	else
		buf_puts(out, ",\"pause\":null");
	buf_puts(out, ",\"quality\":");
	uploads_write_quality(uploads.quality, out);
	buf_puts(out, "}");
	json_decref(uploads.quality);
}

bool fleet_list_nodes(struct fleet *fleet, const struct selector *selector, int64_t limit,
		      struct buf *out, struct error *err)
{
	SCOPED(listing_deinit) struct listing listing = { .uploads = json_array() };
	int64_t now = clock_wall(), total = 0, connected = 0, paused = 0;
	copy_nodes(fleet, &listing, now);
	vec_sort(&listing.nodes, compare_hosts);
	buf_puts(out, "{");
	json_whole(out, "now", now);
	buf_puts(out, ",\"nodes\":[");
	vec_each(node, &listing.nodes) {
		enum selector_verdict verdict = node_labels_test(node->labels, selector);
		if (verdict == SELECTOR_TOO_COSTLY)
			return error_set(err, EINVAL, FLEET_TOO_COSTLY);
		if (verdict != SELECTOR_YES)
			continue;
		connected += node->connected;
		paused += node->paused;
		if (total++ < limit)
			write_node(node, listing.uploads, now, out);
	}
	buf_puts(out, "]");
	json_whole(out, "total", total);
	json_whole(out, "connected", connected);
	json_whole(out, "paused", paused);
	buf_printf(out, ",\"more\":%s}\n", json_bool(total > limit));
	return true;
}
