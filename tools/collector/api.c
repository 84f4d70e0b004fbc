#include "tools/collector/api.h"

#include "profile/snapshot.h"
#include "tools/collector/routes.h"

const struct server_route query_routes[] = {
	{ "POST", "/api/v1/snapshots", api_upload, &upload_lane, .max_body = SNAPSHOT_MAX_BYTES,
	  .role = ROLE_UPLOAD },
	{ "GET", "/api/v1/snapshots", api_snapshots, &query_lane },
	{ "GET", "/api/v1/snapshot", api_snapshot, &query_lane },
	{ "GET", "/api/v1/profile", api_profile, &query_lane },
	{ "GET", "/api/v1/flamegraph", api_flamegraph, &query_lane },
	{ "GET", "/api/v1/timeline", api_timeline, &query_lane },
	{ "GET", "/api/v1/series", api_series, &query_lane },
	{ "GET", "/api/v1/workloads", api_workloads, &query_lane },
	{ "GET", "/api/v1/named", api_named, &query_lane },
	{ "DELETE", "/api/v1/named", api_remove_named, &query_lane, .role = ROLE_TRIGGER },
	{ 0 },
};
