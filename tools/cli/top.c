#include "profile/calls.h"
#include "profile/spikes.h"
#include "tools/cli/commands.h"
#include "tools/cli/convert.h"
#include "tools/cli/listing.h"

#define USUAL_WINDOW (30 * SECOND)
#define USUAL_RANGE (15 * MINUTE) // For spikes, and of a collector.
#define USUAL_ROWS 25
#define USUAL_SPIKES 10

static const char usage[] =
	"Usage: perfsnap top [SELECTOR] [--socket PATH | --agent URL | --collector URL] [FLAGS]\n"
	"       perfsnap top INPUT... [FLAGS]\n\n"
	"Shows the busiest processes and functions, or with --spikes the times of unusual load "
	"and\n"
	"their causes. With --gpu idle, it first ranks the workloads that left GPUs idle.\n"
	"--calls looks into one function, and --overview ranks a collector's workloads.\n"
	"It looks back 30 seconds; for spikes or in a collector, 15 minutes.\n"
	"PERFSNAP_COLLECTOR is read only for --overview and --name.\n" SOURCE_VARIABLES;

enum table { TABLE_FUNCTIONS, TABLE_SPIKES, TABLE_CALLS };

// By the table, and then by --json.
static const struct output_format formats[][2] = {
	{ { "top", .write = top_write }, { "top", .write = top_write_json } },
	{ { "spikes", .write = spikes_write, .shows_times = true },
	  { "spikes", .write = spikes_write_json, .shows_times = true } },
	{ { "calls", .write = calls_write }, { "calls", .write = calls_write_json } },
};

// The command's own flags.
struct wish {
	bool spikes, overview, json;
	int by_total;
	int64_t last;
	const char *name;
};

static bool names_files(const struct options *options)
{
	if (options->command || options->operands.count != 1)
		return options->command || options->operands.count;
	const char *word = options->operands.items[0];
	return access(word, F_OK) == 0 || (*word != '{' && !strpbrk(word, "=~"));
}

static bool settle(const struct wish *wish, const struct flags *flags, const struct source *source,
		   bool files)
{
	int others = wish->spikes + wish->overview + !!flags->output.function;
	const char *problem = NULL;
	if (files && source_is_named(source))
		problem = "give files, or an agent or a collector; not both";
	else if (wish->last && flags->since)
		problem = "give --last or --since, not both";
	else if (wish->name && !source->collector)
		problem = "--name needs --collector";
	else if (others > 1)
		problem = "give only one of --spikes, --calls and --overview";
	else if (others && (wish->by_total || flags->output.match))
		problem = "--sort and --match are only for the table of functions";
	else if (wish->overview && !source->collector)
		problem = "--overview needs --collector; elsewhere, try --group-by service";
	if (problem)
		log_error("%s", problem);
	return !problem && (!wish->overview || listing_check(&overview_listing, flags));
}

static bool show_from_server(const struct wish *wish, struct source *source,
			     const struct flags *flags)
{
	const char *own[] = { "name", wish->name, "compare", wish->name ? NULL : "true", NULL };
	if (wish->overview)
		return listing_show(&overview_listing, source, flags, own, wish->json);
	SCOPED(profile_release)
	struct profile *profile =
		source->collector ? source_query(source, flags, wish->name)
				  : source_snapshot(source, flags, &(struct source_trigger){ 0 });
	return profile && (source->collector ? flags_write : flags_emit)(flags, profile);
}

int top_command(int argc, char **argv)
{
	SCOPED(flags_deinit) struct flags flags;
	flags_init(&flags);
	SCOPED(source_deinit) struct source source;
	source_init(&source);
	struct wish wish = { 0 };
	const struct option_spec table[] = {
		{ "spikes", OPTION_SWITCH, &wish.spikes, NULL,
		  "find spikes, and say what set each apart" },
		{ "calls", OPTION_TEXT, &flags.output.function, "FUNCTION",
		  "show this function's callers and callees" },
		{ "overview", OPTION_SWITCH, &wish.overview, NULL,
		  "rank workloads by cores, with their trends and changes" },
		{ "sort", OPTION_CHOICE, &wish.by_total, NULL, "what to rank functions by",
		  .choices = (const char *const[]){ "self", "total", NULL } },
		{ "match", OPTION_TEXT, &flags.output.match, "TEXT",
		  "list only the functions whose names hold this, in any case" },
		{ "json", OPTION_SWITCH, &wish.json, NULL, "write one line of JSON" },
		{ "last", OPTION_DURATION, &wish.last, "D", "look back this far", MILLISECOND,
		  3650 * DAY },
		{ "name", OPTION_TEXT, &wish.name, "NAME",
		  "the snapshot that the collector keeps under this name" },
		{ "rows", OPTION_INTEGER, &flags.rows, "N",
		  "rows or spikes to show, or 0 for all (default: 25 or 10)" },
		{ "value", OPTION_TEXT, &flags.output.value, "samples|period|TYPE",
		  "what to add up (default: samples, scaled to the base rate)" },
		{ "no-inline", OPTION_SWITCH, &flags.output.no_inline, NULL,
		  "leave out inlined frames" },
		{ NULL },
	};
	SCOPED(options_deinit)
	struct options options = { usage,
				   { table, source.table, flags.view_table, source.client_table } };
	int status;
	if (!options_parse(&options, argc, argv, &status))
		return status;
	bool files = names_files(&options);
	bool stored = (wish.overview || wish.name) && !files && !source_is_named(&source);
	if ((stored && !source_need_collector(&source)) || !settle(&wish, &flags, &source, files))
		return EXIT_USAGE;
	if (!wish.last && !files && !wish.name)
		wish.last = wish.spikes || source.collector ? USUAL_RANGE : USUAL_WINDOW;
	if (wish.last)
		flags_default_since(&flags, wish.last);
	if (flags.rows < 0)
		flags.rows = wish.spikes ? USUAL_SPIKES : USUAL_ROWS;
	flags.output.by_total = wish.by_total;
	enum table shown = flags.output.function ? TABLE_CALLS : TABLE_FUNCTIONS;
	flags.format = &formats[wish.spikes ? TABLE_SPIKES : shown][wish.json];
	if ((!files && (!flags_take_selector(&flags, &options) || !source_open(&source))) ||
	    !flags_resolve(&flags))
		return EXIT_USAGE;
	if (files)
		return convert_inputs(&flags, &options,
				      &(struct fold_options){ .no_inline = flags.output.no_inline })
			       ? EXIT_SUCCESS
			       : EXIT_FAILURE;
	return show_from_server(&wish, &source, &flags) ? EXIT_SUCCESS : EXIT_FAILURE;
}
