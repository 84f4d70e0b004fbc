#include "agent/export/config.h"

#include <errno.h>

#include "agent/export/export.h"
#include "agent/export/gprofiler.h"
#include "net/url.h"

struct export_config *export_config_create(void)
{
	struct export_config *config = mem_zeroed(1, sizeof(*config));
	config->output_size = GIB;
	config->spool_size = 256 * MIB;
	config->upload_timeout = CLIENT_DEFAULT_STALL;
	config->drain_timeout = 5 * SECOND;
	const struct option_spec rows[] = {
		{ "collector", OPTION_TEXT, &config->collector, "URL",
		  "upload snapshots to this collector" },
		{ "output", OPTION_TEXT, &config->output, "DIR",
		  "write each snapshot to a file in this folder" },
		{ "output-size", OPTION_SIZE, &config->output_size, "SIZE",
		  "delete the oldest snapshots in --output beyond this; 0 keeps all" },
		{ "output-flamegraphs", OPTION_INTEGER, &config->output_flamegraphs, "N",
		  "also keep a folded file and a page there for each of the last N intervals",
		  .max = GPROFILER_MAX_FILES },
		{ "spool-size", OPTION_SIZE, &config->spool_size, "SIZE",
		  "disk space for snapshots that wait, for each server", .min = 16 * KIB },
		{ "upload-timeout", OPTION_DURATION, &config->upload_timeout, "D",
		  "try again when an upload makes no progress for this long",
		  .min = 100 * MILLISECOND, .max = HOUR },
		{ "drain-timeout", OPTION_DURATION, &config->drain_timeout, "D",
		  "on exit, go on uploading for at most this long", .max = HOUR },
	};
	struct option_spec client_rows[CLIENT_OPTION_ROWS];
	client_options(&config->client, client_rows);
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		vec_push(&config->table, rows[i]);
	for (const struct option_spec *row = client_rows; row->name; row++)
		vec_push(&config->table, *row);
	for (int kind = 0; kind < BACKEND_KINDS; kind++)
		backend_init(&config->backends[kind], kind, &config->table, &config->names);
	vec_push(&config->table, (struct option_spec){ NULL });
	return config;
}

void export_config_destroy(struct export_config *config)
{
	if (!config)
		return;
	vec_free(&config->table);
	arena_deinit(&config->names);
	free(config);
}

const struct option_spec *export_config_options(const struct export_config *config)
{
	return config->table.items;
}

bool export_config_check(const struct export_config *config, struct error *err)
{
	for (int kind = 0; kind < BACKEND_KINDS; kind++)
		if (!backend_check(&config->backends[kind], err))
			return false;
	if (config->output_flamegraphs && !config->output)
		return error_set(err, EINVAL, "--output-flamegraphs needs --output");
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
