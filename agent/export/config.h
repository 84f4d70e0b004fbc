// The exporter's flags.
#pragma once

#include "net/client.h"

#define EXPORT_OWN_OPTIONS 6

struct export_config {
	const char *output, *collector; // Each may be NULL.
	int64_t output_size, spool_size;
	int64_t upload_timeout, drain_timeout;
	struct client_config client;
	struct option_spec table[EXPORT_OWN_OPTIONS + CLIENT_OPTION_ROWS];
};
