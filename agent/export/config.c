#include "agent/export/config.h"

#include <errno.h>

#include "agent/export/export.h"
#include "net/url.h"

struct export_config *export_config_create(void)
{
	struct export_config *config = mem_zeroed(1, sizeof(*config));
	config->output_size = GIB;
	config->spool_size = 256 * MIB;
	config->upload_timeout = CLIENT_DEFAULT_STALL;
	config->drain_timeout = 5 * SECOND;
	const struct option_spec rows[EXPORT_OWN_OPTIONS] = {
		{ "collector", OPTION_TEXT, &config->collector, "URL",
		  "upload snapshots to this collector" },
		{ "output", OPTION_TEXT, &config->output, "DIR",
		  "write each snapshot to a file in this folder" },
		{ "output-size", OPTION_SIZE, &config->output_size, "SIZE",
		  "delete the oldest snapshots in --output beyond this; 0 keeps all" },
		{ "spool-size", OPTION_SIZE, &config->spool_size, "SIZE",
		  "disk space for snapshots that wait for the collector", .min = 16 * KIB },
		{ "upload-timeout", OPTION_DURATION, &config->upload_timeout, "D",
		  "try again when an upload makes no progress for this long",
		  .min = 100 * MILLISECOND, .max = HOUR },
		{ "drain-timeout", OPTION_DURATION, &config->drain_timeout, "D",
		  "on exit, go on uploading for at most this long", .max = HOUR },
	};
	memcpy(config->table, rows, sizeof(rows));
	client_options(&config->client, config->table + EXPORT_OWN_OPTIONS);
	return config;
}

void export_config_destroy(struct export_config *config)
{
	free(config);
}

const struct option_spec *export_config_options(const struct export_config *config)
{
	return config->table;
}

bool export_config_check(const struct export_config *config, struct error *err)
{
	if (!config->collector)
		return true;
	SCOPED(url_deinit) struct url url = { 0 };
	if (!url_init(&url, config->collector, err))
		return error_wrap(err, "--collector");
	if (!url.secure && (config->client.ca_file || config->client.cert_file))
		return error_set(err, EINVAL, "--%s needs a --collector that starts with https://",
				 config->client.ca_file ? "ca-file" : "cert-file");
	return client_config_check(&config->client, err);
}
