// The handlers of query_routes. docs/api.md describes each.
#pragma once

#include "tools/collector/collector.h"

collector_handler api_upload, api_snapshots, api_snapshot;
collector_handler api_profile, api_flamegraph, api_timeline, api_series, api_workloads;
collector_handler api_named, api_remove_named;
