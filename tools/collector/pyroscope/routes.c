#include "tools/collector/routes.h"

#include "tools/collector/pyroscope/call.h"
#include "tools/collector/pyroscope/handlers.h"
#include "tools/collector/pyroscope/intake.h"

#define UPLOAD(path, handler)                                                             \
	{                                                                                 \
		"POST", path, handler, &upload_lane, INTAKE_MAX_BODY, .basic = true,      \
								      .role = ROLE_UPLOAD \
	}
#define QUERY(method, handler)                                                                     \
	{                                                                                          \
		"POST", "/querier.v1.QuerierService/" method, handler, &query_lane, CALL_MAX_BODY, \
			.basic = true                                                              \
	}

static void unimplemented(void *context, const struct server_request *request,
			  struct server_reply *reply)
{
	(void)context;
	server_reply_line(reply, 501, "this server does not answer %s", request->route->path);
	connect_finish(reply);
}

const struct server_route pyroscope_routes[] = {
	UPLOAD("/ingest", pyroscope_ingest),
	UPLOAD("/pyroscope/ingest", pyroscope_ingest),
	UPLOAD("/push.v1.PusherService/Push", pyroscope_push),
	QUERY("ProfileTypes", pyroscope_types),
	QUERY("LabelNames", pyroscope_label_names),
	QUERY("LabelValues", pyroscope_label_values),
	QUERY("SelectMergeStacktraces", pyroscope_flame),
	QUERY("SelectSeries", pyroscope_series),
	QUERY("SelectMergeSpanProfile", unimplemented),
	QUERY("SelectHeatmap", unimplemented),
	{ 0 },
};
