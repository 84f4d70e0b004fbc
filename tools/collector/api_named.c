// The names that snapshots are kept under: listing and removing them.
#include <errno.h>

#include "base/log.h"
#include "tools/collector/api.h"
#include "tools/collector/json.h"
#include "tools/collector/query.h"

#define MAX_LISTED 10000

struct listing {
	struct buf *out;
	int64_t left;
};

static bool list_one(void *context, const struct store_name *name, struct error *err)
{
	(void)err;
	struct listing *listing = context;
	struct buf *out = listing->out;
	if (--listing->left < 0)
		return true;
	json_next(out);
	buf_puts(out, "{");
	json_text(out, "name", name->name);
	json_text(out, "reason", name->reason);
	json_whole(out, "start", name->start);
	json_whole(out, "end", name->end);
	json_whole(out, "received", name->received);
	json_whole(out, "snapshots", name->snapshots);
	json_whole(out, "samples", name->samples);
	json_whole(out, "bytes", name->bytes);
	buf_puts(out, "}");
	return true;
}

static bool list(struct query *query, struct server_reply *reply, struct error *err)
{
	struct listing listing = { &reply->body, .left = 1000 };
	buf_puts(&reply->body, "{\"named\":[");
	if (!query_count(query, "limit", MAX_LISTED, &listing.left, err) ||
	    !store_list_names(query->collector->store, listing.left + 1, list_one, &listing, err))
		return false;
	buf_printf(&reply->body, "],\"more\":%s}\n", json_bool(listing.left < 0));
	return true;
}

void api_named(void *context, const struct server_request *request, struct server_reply *reply)
{
	query_serve(context, request, reply, (const char *[]){ "limit", NULL }, list);
}

static bool remove_named(struct query *query, struct server_reply *reply, struct error *err)
{
	if (!query->name)
		return error_set(err, EINVAL, "name: say which snapshot to remove");
	if (!store_remove_named(query->collector->store, query->name, err))
		return false;
	log_info("removed the snapshot \"%s\" on request", query->name);
	server_reply_line(reply, 200, "removed");
	return true;
}

void api_remove_named(void *context, const struct server_request *request,
		      struct server_reply *reply)
{
	query_serve(context, request, reply, (const char *[]){ "name", NULL }, remove_named);
}
