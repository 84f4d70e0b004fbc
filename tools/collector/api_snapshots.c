// Whole snapshots: taking them in, listing them, and giving them back.
#include <errno.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "profile/snapshot.h"
#include "tools/collector/api.h"
#include "tools/collector/floods.h"
#include "tools/collector/json.h"
#include "tools/collector/query.h"

#define MAX_LISTED 100000

static const char *const kind_names[] = { "regular", "copy", "merged" };

static bool check_upload(const struct profile *snapshot, struct error *err)
{
	static const uint8_t no_id[PROFILE_ID_BYTES];
	if (memcmp(snapshot->id, no_id, sizeof(no_id)) == 0)
		return error_set(err, EBADMSG, "the snapshot has no id");
	if (snapshot->kind == PROFILE_REGULAR && snapshot->start <= 0)
		return error_set(err, EBADMSG,
				 "the snapshot has no time, so no query would find it");
	return true;
}

// Only a fault in the snapshot itself is final. On any other answer its sender keeps it.
static void turn_away(struct collector *collector, const struct error *err,
		      struct server_reply *reply)
{
	if (err->code == EBADMSG || err->code == EFBIG) {
		collector->refused++;
		log_every(MINUTE, LOG_LEVEL_WARNING, "refused a snapshot: %s", err->text);
		server_reply_line(reply, err->code == EFBIG ? 413 : 400, "%s", err->text);
		return;
	}
	collector->deferred++;
	log_every(MINUTE, LOG_LEVEL_ERROR, "cannot store a snapshot now: %s", err->text);
	server_reply_line(reply, 503, "the collector cannot store this now: %s", err->text);
}

struct upload {
	struct collector *collector;
	const struct server_request *request;
	struct server_reply *reply;
	size_t bytes;
};

static void answer_upload(void *context, bool added, const struct error *err)
{
	SCOPED(mem_release) struct upload *upload = context;
	struct collector *collector = upload->collector;
	if (err) {
		turn_away(collector, err, upload->reply);
	} else if (added) {
		collector->stored++;
		collector->stored_bytes += upload->bytes;
		server_reply_line(upload->reply, 201, "stored");
	} else {
		collector->duplicates++;
		server_reply_line(upload->reply, 200, "already stored");
	}
	server_resume(upload->request);
}

void api_upload(void *context, const struct server_request *request, struct server_reply *reply)
{
	struct collector *collector = context;
	const struct buf *body = &request->body;
	struct error err;
	SCOPED(profile_release)
	struct profile *snapshot =
		snapshot_decode_unindexed(body->data, body->size, STORE_MAX_DECODED, &err);
	if (!snapshot || !check_upload(snapshot, &err) || !flood_check(snapshot, &err)) {
		turn_away(collector, &err, reply);
		return;
	}
	fleet_note_snapshot(collector->fleet, snapshot);
	struct upload upload = { collector, request, reply, body->size };
	server_defer(request);
	store_submit(collector->store, snapshot, body, clock_wall(), answer_upload,
		     mem_copy(&upload, sizeof(upload)));
}

struct listing {
	const struct query *query;
	struct buf *out;
	int64_t left;
	bool more;
};

static bool list_one(void *context, const struct store_entry *entry, struct error *err)
{
	struct listing *listing = context;
	struct buf *out = listing->out;
	listing->more = listing->left-- == 0;
	if (listing->more)
		return false;
	json_next(out);
	buf_puts(out, "{\"id\":\"");
	text_append_hex(out, entry->id, sizeof(entry->id));
	buf_puts(out, "\"");
	json_text(out, "kind", kind_names[entry->kind]);
	json_text(out, "host", entry->host);
	json_whole(out, "start", entry->start);
	json_whole(out, "end", entry->end);
	json_whole(out, "received", entry->received);
	json_whole(out, "samples", entry->samples);
	json_whole(out, "bytes", entry->bytes);
	buf_puts(out, "}");
	return query_check(listing->query, out->size, err);
}

static bool list(struct query *query, struct server_reply *reply, struct error *err)
{
	const char *name = query_text(query, "kind");
	size_t kind = 0;
	while (name && strcmp(name, kind_names[kind]) != 0)
		if (++kind == ARRAY_SIZE(kind_names))
			return error_set(err, EINVAL, "kind: it is regular, copy or merged");
	struct listing listing = { query, &reply->body, .left = 1000 };
	if (!query_count(query, "limit", MAX_LISTED, &listing.left, err))
		return false;
	// The earliest time that can be asked for also takes in snapshots that have none.
	int64_t since = query->view.since > 1 ? query->view.since : 0;
	buf_puts(&reply->body, "{\"snapshots\":[");
	struct store *store = query->collector->store;
	int64_t until = query_until(query);
	bool listed = query->name ? store_list_named(store, query->name, since, until, list_one,
						     &listing, err)
				  : store_list(store, (enum profile_kind)kind, since, until,
					       list_one, &listing, err);
	if (!listed && !listing.more)
		return false;
	buf_printf(&reply->body, "],\"more\":%s}\n", json_bool(listing.more));
	return true;
}

void api_snapshots(void *context, const struct server_request *request, struct server_reply *reply)
{
	query_serve(context, request, reply,
		    (const char *[]){ "since", "until", "kind", "name", "limit", NULL }, list);
}

static bool fetch(struct query *query, struct server_reply *reply, struct error *err)
{
	uint8_t id[PROFILE_ID_BYTES];
	const char *text = query_text(query, "id");
	if (!text || strspn(text, "0123456789abcdefABCDEF") != 2 * sizeof(id) ||
	    text[2 * sizeof(id)])
		return error_set(err, EINVAL, "id: it is %zu hexadecimal digits", 2 * sizeof(id));
	for (size_t i = 0; i < sizeof(id); i++)
		id[i] = (uint8_t)strtoul((char[]){ text[2 * i], text[2 * i + 1], 0 }, NULL, 16);
	reply->content_type = SNAPSHOT_CONTENT_TYPE;
	return store_get(query->collector->store, id, &reply->body, err);
}

void api_snapshot(void *context, const struct server_request *request, struct server_reply *reply)
{
	query_serve(context, request, reply, (const char *[]){ "id", NULL }, fetch);
}
