// The collector cuts and merges; the output is written here, by the code that convert uses.
#include <jansson.h>

#include "tools/cli/commands.h"
#include "tools/cli/source.h"

#define USUAL_RANGE (15 * MINUTE)

static const char usage[] =
	"Usage: perfsnap query [SELECTOR] --collector URL [FLAGS]\n\n"
	"Fetches the samples that match from a collector; by default, of the last 15 minutes.\n"
	"PERFSNAP_COLLECTOR, " SOURCE_VARIABLES;

// The usual reasons for an empty answer are a range that misses the data, and no data at all.
static void say_what_is_held(struct client *client)
{
	SCOPED(client_reply_deinit) struct client_reply reply = { 0 };
	if (!client_send(client, &(struct client_request){ "/api/v1/status" }, &reply,
			 &(struct error){ 0 }))
		return;
	json_auto_t *status = json_loads(buf_text(&reply.body), 0, NULL);
	json_int_t first, last;
	if (!status || json_unpack(status, "{s:I, s:I}", "first", &first, "last", &last) < 0)
		return;
	if (last)
		log_info("the collector has data from %s to %s", units_time(first).text,
			 units_time(last).text);
	else
		log_info("the collector has no data yet; is an agent sending to it?");
}

int query_command(int argc, char **argv)
{
	SCOPED(flags_deinit) struct flags flags;
	flags_init(&flags);
	SCOPED(source_deinit) struct source source;
	source_init(&source);
	const char *name = NULL;
	const struct option_spec table[] = {
		{ "collector", OPTION_TEXT, &source.collector, "URL", "the collector to ask" },
		{ "name", OPTION_TEXT, &name, "NAME",
		  "fetch the snapshot that is kept under this name, whatever its age" },
		{ NULL },
	};
	SCOPED(options_deinit)
	struct options options = {
		usage, { table, flags.view_table, flags.output_table, source.client_table }
	};
	int status;
	if (!options_parse(&options, argc, argv, &status))
		return status;
	// Afterwards, so that --help never shows a URL's password as a default.
	source.collector = source.collector ? source.collector : getenv("PERFSNAP_COLLECTOR");
	if (!name)
		flags_default_since(&flags, USUAL_RANGE);
	if (!flags_take_selector(&flags, &options) || !flags_resolve(&flags))
		return EXIT_USAGE;
	if (!source.collector || !*source.collector) {
		log_error("name a collector with --collector URL or PERFSNAP_COLLECTOR");
		return EXIT_USAGE;
	}
	if (!source_open(&source))
		return EXIT_USAGE;
	SCOPED(profile_release) struct profile *profile = source_query(&source, &flags, name);
	if (!profile || !flags_write(&flags, profile))
		return EXIT_FAILURE;
	if (!profile->samples.count && !name)
		say_what_is_held(source.client);
	return EXIT_SUCCESS;
}
