// The collector cuts and merges; the output is written here, by the code that convert uses.
#include "profile/writers.h"
#include "tools/cli/commands.h"
#include "tools/cli/listing.h"

#define USUAL_RANGE (15 * MINUTE)

static const char usage[] =
	"Usage: perfsnap query [SELECTOR] --collector URL [FLAGS]\n\n"
	"Fetches the samples that match from a collector; by default, of the last 15 minutes.\n"
	"Or it lists their labels, a label's values, or the spans.\n"
	"PERFSNAP_COLLECTOR, " SOURCE_VARIABLES;

static const struct output_format json_format = { "top", .write = top_write_json };

// The command's own flags.
struct wish {
	const char *name, *label, *prefix;
	bool json, labels, spans;
};

// Sets *listing, unless a profile is wanted. False is a usage error, which has been logged.
static bool settle(const struct wish *wish, const struct flags *flags,
		   const struct listing **listing)
{
	const char *problem = NULL;
	if (wish->labels + !!wish->label + wish->spans > 1)
		problem = "give only one of --labels, --label-values and --spans";
	else if (wish->prefix && !wish->labels && !wish->label)
		problem = "--prefix needs --labels or --label-values";
	else if (wish->json && flags->format_name && strcasecmp(flags->format_name, "top") != 0)
		problem = "--json is for the top table, and goes with no other format";
	if (problem)
		log_error("%s", problem);
	*listing = wish->labels	 ? &labels_listing
		   : wish->label ? &values_listing
		   : wish->spans ? &spans_listing
				 : NULL;
	return !problem && (!*listing || listing_check(*listing, flags));
}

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
	struct wish wish = { 0 };
	const struct option_spec table[] = {
		{ "collector", OPTION_TEXT, &source.collector, "URL", "the collector to ask" },
		{ "name", OPTION_TEXT, &wish.name, "NAME",
		  "fetch the snapshot that is kept under this name, whatever its age" },
		{ "keep-labels", OPTION_TEXT, &source.keep_labels, "LIST",
		  "drop times and other labels, so that a long range is quick in any format" },
		{ "json", OPTION_SWITCH, &wish.json, NULL,
		  "write the top table, or one of the lists below, as a line of JSON" },
		{ "labels", OPTION_SWITCH, &wish.labels, NULL, "list the names of labels" },
		{ "label-values", OPTION_TEXT, &wish.label, "LABEL",
		  "list a label's values, the heaviest first" },
		{ "prefix", OPTION_TEXT, &wish.prefix, "TEXT",
		  "list only the names or values that start so" },
		{ "spans", OPTION_SWITCH, &wish.spans, NULL, "list spans, the latest first" },
		{ NULL },
	};
	SCOPED(options_deinit)
	struct options options = {
		usage, { table, flags.view_table, flags.output_table, source.client_table }
	};
	int status;
	if (!options_parse(&options, argc, argv, &status))
		return status;
	const struct listing *listing;
	if (!settle(&wish, &flags, &listing))
		return EXIT_USAGE;
	if (!wish.name)
		flags_default_since(&flags, USUAL_RANGE);
	if (!flags_take_selector(&flags, &options) || !flags_resolve(&flags))
		return EXIT_USAGE;
	flags.format = wish.json ? &json_format : flags.format;
	if (!source_need_collector(&source) || !source_open(&source))
		return EXIT_USAGE;
	const char *own[] = { "name", wish.name, "label", wish.label, "prefix", wish.prefix, NULL };
	if (listing)
		return listing_show(listing, &source, &flags, own, wish.json) ? EXIT_SUCCESS
									      : EXIT_FAILURE;
	SCOPED(profile_release) struct profile *profile = source_query(&source, &flags, wish.name);
	if (!profile || !flags_write(&flags, profile))
		return EXIT_FAILURE;
	if (!profile->samples.count && !wish.name)
		say_what_is_held(source.client);
	return EXIT_SUCCESS;
}
