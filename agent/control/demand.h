// The routes for snapshots on demand. They run on a server's thread, for a caller who has the
// right.
#pragma once

#include "agent/trigger/trigger.h"
#include "net/server.h"

typedef void demand_handler(struct trigger *trigger, const struct server_request *request,
			    struct server_reply *reply);

demand_handler demand_snapshot, demand_pprof, demand_start_span, demand_stop_span;
