// The flags that choose and reach a ClickHouse server.
#pragma once

#include "base/options.h"

struct clickhouse_config {
	const char *url; // NULL for SQLite.
	const char *database;
	const char *cluster; // NULL for one server, as are the next when unused.
	const char *user, *password_file, *ca_file, *cert_file, *key_file;
	struct option_spec table[9];
};

void clickhouse_config_init(struct clickhouse_config *config); // It must then stay put.
// Of one with a URL. The names are then safe in SQL. err->code is EINVAL, and it names the flag.
bool clickhouse_config_check(const struct clickhouse_config *config, struct error *err);
