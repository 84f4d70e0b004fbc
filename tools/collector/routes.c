// The table of routes, and the handlers that answer from memory.
#include "tools/collector/collector.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/metrics.h"
#include "tools/collector/access.h"
#include "tools/collector/json.h"
#include "tools/collector/routes.h"

#define PREFIX "perfsnap_collector"
#define PAGE_POLICY                                                                 \
	"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " \
	"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

static void serve_page(void *context, const struct server_request *request,
		       struct server_reply *reply)
{
	const struct collector *collector = context;
	for (const struct page_file *file = collector->page; file->path; file++) {
		if (strcmp(file->path, request->route->path) != 0)
			continue;
		reply->content_type = file->content_type;
		buf_append(&reply->body, file->data, (size_t)(file->end - file->data));
		server_reply_header(reply, "Content-Security-Policy", PAGE_POLICY);
		server_reply_header(reply, "Referrer-Policy", "no-referrer");
	}
}

static void serve_health(void *context, const struct server_request *request,
			 struct server_reply *reply)
{
	(void)context;
	(void)request;
	server_reply_line(reply, 200, "ok");
}

static void serve_status(void *context, const struct server_request *request,
			 struct server_reply *reply)
{
	(void)request;
	struct collector *collector = context;
	struct store_status status = store_status(collector->store);
	reply->content_type = JSON_TYPE;
	buf_printf(&reply->body,
		   "{\"version\":\"" PERFSNAP_VERSION "\",\"now\":%" PRId64
		   ",\"snapshots\":%" PRId64 ",\"bytes\":%" PRId64 ",\"first\":%" PRId64
		   ",\"last\":%" PRId64 ",\"named\":%" PRId64 ",\"full\":%s}\n",
		   clock_wall(), status.snapshots, status.bytes, status.first, status.last,
		   status.named, json_bool(status.full));
}

static void labelled(struct buf *out, const char *name, const char *key, const char *value,
		     double count)
{
	metrics_value(out, name, (const char *[]){ key, value, NULL }, count);
}

static void serve_metrics(void *context, const struct server_request *request,
			  struct server_reply *reply)
{
	(void)request;
	struct collector *collector = context;
	struct store_status status = store_status(collector->store);
	struct buf *out = &reply->body;
	reply->content_type = "text/plain; version=0.0.4; charset=utf-8";

	const char *uploads = PREFIX "_uploads_total", *removed = PREFIX "_removed_snapshots_total";
	metrics_header(out, uploads, "counter", "Snapshots that were received whole, by outcome.");
	labelled(out, uploads, "result", "stored", (double)collector->stored);
	labelled(out, uploads, "result", "duplicate", (double)collector->duplicates);
	labelled(out, uploads, "result", "refused", (double)collector->refused);
	labelled(out, uploads, "result", "deferred", (double)collector->deferred);
	metrics_counter(out, PREFIX "_stored_bytes_total", "Bytes of new snapshots.",
			(double)collector->stored_bytes);
	metrics_header(out, removed, "counter", "Snapshots that retention removed.");
	labelled(out, removed, "reason", "age", (double)status.removed_by_age);
	labelled(out, removed, "reason", "size", (double)status.removed_by_size);
	labelled(out, removed, "reason", "named_size", (double)status.removed_named);

	metrics_gauge(out, PREFIX "_snapshots", "Snapshots in the store.",
		      (double)status.snapshots);
	metrics_gauge(out, PREFIX "_named_snapshots", "Those that are kept under a name.",
		      (double)status.named);
	metrics_gauge(out, PREFIX "_database_bytes", "Size of the database.", (double)status.bytes);
	metrics_gauge(out, PREFIX "_disk_full", "1 if the last new snapshot found no room.",
		      status.full);
	metrics_gauge(out, PREFIX "_newest_data_timestamp_seconds",
		      "The end of the latest regular snapshot.", (double)status.last / SECOND);
	metrics_counter(out, PREFIX "_rollups_made_total", "Rollups written.",
			(double)status.rollups_made);
	const char *pieces = PREFIX "_pieces_read_total";
	metrics_header(out, pieces, "counter", "What queries have read.");
	labelled(out, pieces, "kind", "snapshot", (double)status.snapshots_read);
	labelled(out, pieces, "kind", "rollup", (double)status.rollups_read);
	metrics_counter(out, PREFIX "_queries_total", "Queries run.", (double)collector->queries);
	metrics_counter(out, PREFIX "_query_seconds_total", "Time spent in queries.",
			(double)collector->query_time / SECOND);
	struct fleet_status fleet = fleet_status(collector->fleet);
	metrics_header(out, PREFIX "_nodes", "gauge", "Nodes that were seen lately.");
	labelled(out, PREFIX "_nodes", "state", "connected", (double)fleet.connected);
	labelled(out, PREFIX "_nodes", "state", "absent", (double)fleet.absent);
	metrics_gauge(out, PREFIX "_paused_nodes",
		      "Nodes that say that they have stopped sampling.", (double)fleet.paused);
	metrics_gauge(out, PREFIX "_pauses", "Pauses in force.", (double)fleet.pauses);
	metrics_gauge(out, PREFIX "_running_triggers", "Triggers that wait for answers.",
		      (double)fleet.running);
	metrics_counter(out, PREFIX "_triggers_total", "Triggers that were started.",
			(double)fleet.triggers);
	metrics_counter(out, PREFIX "_unanswered_nodes_total",
			"Nodes that a trigger got no snapshot from.", (double)fleet.unanswered);
	metrics_counter(out, "process_cpu_seconds_total", "CPU time used.",
			(double)clock_read(CLOCK_PROCESS_CPUTIME_ID) / SECOND);
	const struct server *server = collector->server;
	if (server)
		server_metrics(server, PREFIX, out);
}

// A fleet's agents all send at the same instant, so uploads have a long queue.
const struct server_lane upload_lane = { .threads = 2, .queue = 2048 };
const struct server_lane query_lane = { .threads = 3, .queue = 32 };
const struct server_lane trigger_lane = { .threads = 1, .queue = FLEET_MAX_TRIGGERS };
const struct server_lane answer_lane = { .threads = 2, .queue = 8192 };

static const struct server_route own_routes[] = {
	{ "GET", "/api/v1/status", serve_status },
	{ "GET", "/metrics", serve_metrics },
	{ "GET", "/healthz", serve_health, .open = true },
	// The page holds no data, and has to load before it can ask for a token.
	{ "GET", "/", serve_page, .open = true },
	{ "GET", "/page.js", serve_page, .open = true },
	{ "GET", "/page.css", serve_page, .open = true },
	{ "GET", "/icon.svg", serve_page, .open = true },
	{ 0 },
};

struct server_route *routes_create(void)
{
	const struct server_route *const tables[] = { query_routes,	view_routes,
						      diff_routes,	fleet_routes,
						      pyroscope_routes, session_routes,
						      own_routes };
	VEC(struct server_route) all = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		for (const struct server_route *route = tables[i]; route->path; route++)
			vec_push(&all, *route);
	vec_push(&all, (struct server_route){ 0 });
	return all.items;
}
