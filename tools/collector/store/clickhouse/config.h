// The flags that choose and reach a ClickHouse server.
#pragma once

#include "base/options.h"

struct clickhouse_config {
	const char *url; // NULL for SQLite.
	struct option_spec table[2];
};

void clickhouse_config_init(struct clickhouse_config *config); // It must then stay put.
