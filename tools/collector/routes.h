// The collector's routes, in a table for each of its parts, and what those tables share.
#pragma once

#include "net/server.h"

// What a client must be allowed to do, for a route's `role`.
enum route_role { ROLE_READ, ROLE_UPLOAD, ROLE_TRIGGER };

extern const struct server_lane upload_lane, query_lane, trigger_lane, answer_lane;

extern const struct server_route query_routes[], view_routes[], diff_routes[], fleet_routes[],
	pyroscope_routes[];

// All of them as one table, which the caller frees.
NEVER_NULL struct server_route *routes_create(void);
