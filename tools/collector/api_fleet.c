// Triggers, from a caller or from Alertmanager, the agents' side of them, nodes and pauses.
#include <errno.h>

#include "base/units.h"
#include "profile/snapshot.h"
#include "tools/collector/alerts.h"
#include "tools/collector/json.h"
#include "tools/collector/query.h"
#include "tools/collector/routes.h"

#define MAX_LISTED_NODES 100000

// Of its own, so that a pause does not wait behind heavy queries.
static const struct server_lane fleet_lane = { .threads = 2, .queue = 64 };

static const char *given(const struct server_request *request, const char *name)
{
	const char *text = server_argument(request, name);
	return text && *text ? text : NULL;
}

static struct fleet_request read_request(const struct server_request *request)
{
	return (struct fleet_request){ .last = given(request, "last"),
				       .since = given(request, "since"),
				       .until = given(request, "until"),
				       .forward = given(request, "for"),
				       .frequency = given(request, "frequency"),
				       .off_cpu = given(request, "off_cpu"),
				       .select = given(request, "select"),
				       .name = given(request, "name"),
				       .reason = given(request, "reason"),
				       .timeout = given(request, "timeout") };
}

static void api_trigger(void *context, const struct server_request *request,
			struct server_reply *reply)
{
	static const char *const names[] = { "last",	  "since",   "until",  "for",
					     "frequency", "off_cpu", "select", "name",
					     "reason",	  "timeout", NULL };
	struct collector *collector = context;
	struct fleet_request what = read_request(request);
	struct error err;
	if (!query_check_names(request, names, &err) ||
	    !fleet_trigger(collector->fleet, &what, request, reply, &err))
		query_fail(request, reply, &err);
}

static void api_alertmanager(void *context, const struct server_request *request,
			     struct server_reply *reply)
{
	static const char *const names[] = { "last",	"for",	  "frequency", "off_cpu",
					     "timeout", "ignore", NULL };
	struct collector *collector = context;
	struct fleet_request what = read_request(request);
	struct error err;
	if (!what.last && !what.forward)
		what.last = "5m";
	if (!query_check_names(request, names, &err) || !fleet_check_request(&what, &err) ||
	    !alerts_take(collector->alerts, &request->body, &what, given(request, "ignore"),
			 &reply->body, &err))
		query_fail(request, reply, &err);
}

static void api_poll(void *context, const struct server_request *request,
		     struct server_reply *reply)
{
	struct collector *collector = context;
	struct error err;
	if (!fleet_poll(collector->fleet, request, reply, &err))
		query_fail(request, reply, &err);
}

static void api_abandon_poll(void *context, const struct server_request *request)
{
	struct collector *collector = context;
	fleet_abandon_poll(collector->fleet, request);
}

static bool read_id(const struct server_request *request, const char *name, int64_t *id)
{
	const char *text = given(request, name);
	return text && units_parse_integer(text, id, &(struct error){ 0 });
}

static void api_answer(void *context, const struct server_request *request,
		       struct server_reply *reply)
{
	struct collector *collector = context;
	int64_t session, order;
	struct error err;
	if (!read_id(request, "session", &session) || !read_id(request, "order", &order))
		server_reply_line(reply, 400, "session and order must be numbers");
	else if (fleet_answer(collector->fleet, session, order, &request->body,
			      given(request, "error"), &err))
		server_reply_line(reply, 200, "taken");
	else
		server_reply_line(reply, err.code == ENOENT ? 410 : 503, "%s", err.text);
}

static bool list_nodes(struct query *query, struct server_reply *reply, struct error *err)
{
	int64_t limit = 1000;
	return query_count(query, "limit", MAX_LISTED_NODES, &limit, err) &&
	       fleet_list_nodes(query->collector->fleet, query->view.selector, limit, &reply->body,
				err);
}

static void api_nodes(void *context, const struct server_request *request,
		      struct server_reply *reply)
{
	query_serve(context, request, reply, (const char *[]){ "select", "limit", NULL },
		    list_nodes);
}

static void api_pauses(void *context, const struct server_request *request,
		       struct server_reply *reply)
{
	struct collector *collector = context;
	struct error err;
	reply->content_type = JSON_TYPE;
	if (!query_check_names(request, (const char *[]){ NULL }, &err) ||
	    !fleet_list_pauses(collector->fleet, &reply->body, &err))
		query_fail(request, reply, &err);
}

static void api_pause(void *context, const struct server_request *request,
		      struct server_reply *reply)
{
	struct collector *collector = context;
	struct error err;
	reply->content_type = JSON_TYPE;
	if (!query_check_names(request, (const char *[]){ "select", "reason", "for", NULL },
			       &err) ||
	    !fleet_pause(collector->fleet, given(request, "select"), given(request, "reason"),
			 given(request, "for"), &reply->body, &err))
		query_fail(request, reply, &err);
}

static bool check_one_choice(const char *id, const char *select, const char *all, struct error *err)
{
	return (!!id + !!select + !!all == 1 && (!all || strcmp(all, "true") == 0)) ||
	       error_set(err, EINVAL, "give one of id, select and all=true");
}

static void api_resume(void *context, const struct server_request *request,
		       struct server_reply *reply)
{
	struct collector *collector = context;
	const char *id = given(request, "id"), *select = given(request, "select"),
		   *all = given(request, "all");
	struct error err;
	reply->content_type = JSON_TYPE;
	if (!query_check_names(request, (const char *[]){ "id", "select", "all", NULL }, &err) ||
	    !check_one_choice(id, select, all, &err) ||
	    !fleet_resume(collector->fleet, id, select, &reply->body, &err))
		query_fail(request, reply, &err);
}

const struct server_route fleet_routes[] = {
	{ "POST", "/api/v1/trigger", api_trigger, &trigger_lane, .role = ROLE_TRIGGER },
	{ "POST", "/api/v1/alertmanager", api_alertmanager, &trigger_lane, .max_body = 4 * MIB,
	  .role = ROLE_TRIGGER },
	{ "POST", "/api/v1/uplink/poll", api_poll, .max_body = 256 * KIB,
	  .abandon = api_abandon_poll, .role = ROLE_UPLOAD },
	{ "POST", "/api/v1/uplink/answer", api_answer, &answer_lane, .max_body = SNAPSHOT_MAX_BYTES,
	  .role = ROLE_UPLOAD },
	{ "GET", "/api/v1/nodes", api_nodes, &fleet_lane },
	{ "GET", "/api/v1/pauses", api_pauses, &fleet_lane },
	{ "POST", "/api/v1/pauses", api_pause, &fleet_lane, .role = ROLE_TRIGGER },
	{ "DELETE", "/api/v1/pauses", api_resume, &fleet_lane, .role = ROLE_TRIGGER },
	{ 0 },
};
