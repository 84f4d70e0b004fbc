#include "tools/collector/store/clickhouse/config.h"

#include <errno.h>

#define MAX_NAME 128
#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

void clickhouse_config_init(struct clickhouse_config *config)
{
	*config = (struct clickhouse_config){
		.database = "perfsnap",
		.table = {
			{ "clickhouse", OPTION_TEXT, &config->url, "URL", "keep snapshots at this HTTP port of ClickHouse, and not in --data" },
			{ "clickhouse-database", OPTION_TEXT, &config->database, "NAME", "the database, which is created if need be" },
			{ "clickhouse-cluster", OPTION_TEXT, &config->cluster, "NAME", "spread them over the shards and replicas of this cluster" },
			{ "clickhouse-user", OPTION_TEXT, &config->user, "NAME", "sign in as this user, and not as default" },
			{ "clickhouse-password-file", OPTION_TEXT, &config->password_file, "FILE", "its password, which may change" },
			{ "clickhouse-ca-file", OPTION_TEXT, &config->ca_file, "FILE", "trust these PEM certificates instead of the system's" },
			{ "clickhouse-cert-file", OPTION_TEXT, &config->cert_file, "FILE", "present this PEM client certificate" },
			{ "clickhouse-key-file", OPTION_TEXT, &config->key_file, "FILE", "the certificate's key" },
		},
	};
}

static bool is_made_of(const char *name, const char *letters)
{
	return *name && strlen(name) <= MAX_NAME && !name[strspn(name, letters)];
}

bool clickhouse_config_check(const struct clickhouse_config *config, struct error *err)
{
	if (!is_made_of(config->database, WORD))
		return error_set(err, EINVAL,
				 "--clickhouse-database: it is up to %d letters, digits and _",
				 MAX_NAME);
	if (config->cluster && !is_made_of(config->cluster, WORD ".-"))
		return error_set(err, EINVAL,
				 "--clickhouse-cluster: it is up to %d letters, digits and _ . -",
				 MAX_NAME);
	return true;
}
