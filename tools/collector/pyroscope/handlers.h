// The handlers of pyroscope_routes. docs/pyroscope.md describes each.
#pragma once

#include "tools/collector/collector.h"

collector_handler pyroscope_ingest, pyroscope_push;
collector_handler pyroscope_types, pyroscope_label_names, pyroscope_label_values;
collector_handler pyroscope_flame, pyroscope_series;
