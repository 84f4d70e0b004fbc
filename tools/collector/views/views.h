// The handlers of view_routes. docs/api-views.md describes each.
#pragma once

#include "tools/collector/collector.h"

#define VIEWS_PARAMETERS "since", "until", "select", "name"

collector_handler views_overview, views_threads, views_heatmap, views_spans;
collector_handler views_top, views_calls, views_inverted;
collector_handler views_labels, views_label_values;
