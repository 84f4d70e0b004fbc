// The exporter's flags.
#pragma once

#include "agent/export/backend.h"

struct export_config {
	const char *output, *collector; // Each may be NULL.
	int64_t output_size, output_flamegraphs, spool_size;
	int64_t upload_timeout, drain_timeout;
	struct client_config client;
	struct backend backends[BACKEND_KINDS];
	option_rows table;
	struct arena names;
};
