#include "tools/collector/routes.h"

#include "tools/collector/views/views.h"

const struct server_route view_routes[] = {
	{ "GET", "/api/v1/overview", views_overview, &query_lane },
	{ "GET", "/api/v1/top", views_top, &query_lane },
	{ "GET", "/api/v1/calls", views_calls, &query_lane },
	{ "GET", "/api/v1/inverted", views_inverted, &query_lane },
	{ "GET", "/api/v1/threads", views_threads, &query_lane },
	{ "GET", "/api/v1/heatmap", views_heatmap, &query_lane },
	{ "GET", "/api/v1/spans", views_spans, &query_lane },
	{ "GET", "/api/v1/labels", views_labels, &query_lane },
	{ "GET", "/api/v1/label-values", views_label_values, &query_lane },
	{ 0 },
};
