// Triggers, from a caller or from Alertmanager, and the agents' side of them.
#include <errno.h>

#include "base/units.h"
#include "profile/snapshot.h"
#include "tools/collector/alerts.h"
#include "tools/collector/query.h"
#include "tools/collector/routes.h"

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
	if (!read_id(request, "session", &session) || !read_id(request, "order", &order))
		server_reply_line(reply, 400, "session and order must be numbers");
	else if (fleet_answer(collector->fleet, session, order, &request->body,
			      given(request, "error")))
		server_reply_line(reply, 200, "taken");
	else
		server_reply_line(reply, 410, "this answer is not awaited");
}

const struct server_route fleet_routes[] = {
	{ "POST", "/api/v1/trigger", api_trigger, &trigger_lane, .role = ROLE_TRIGGER },
	{ "POST", "/api/v1/alertmanager", api_alertmanager, &trigger_lane, .max_body = 4 * MIB,
	  .role = ROLE_TRIGGER },
	{ "POST", "/api/v1/uplink/poll", api_poll, .max_body = 256 * KIB,
	  .abandon = api_abandon_poll, .role = ROLE_UPLOAD },
	{ "POST", "/api/v1/uplink/answer", api_answer, &answer_lane, .max_body = SNAPSHOT_MAX_BYTES,
	  .role = ROLE_UPLOAD },
	{ 0 },
};
