#include "profile/spikes.h"
#include "profile/writers.h"
#include "tools/cli/commands.h"
#include "tools/cli/convert.h"
#include "tools/cli/source.h"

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
	"It looks back 30 seconds; for spikes or in a collector, 15 minutes.\n" SOURCE_VARIABLES;

// By --spikes, and then by --json.
static const struct output_format formats[2][2] = {
	{ { "top", .write = top_write }, { "top", .write = top_write_json } },
	{ { "spikes", .write = spikes_write, .shows_times = true },
	  { "spikes", .write = spikes_write_json, .shows_times = true } },
};

static bool names_files(const struct options *options)
{
	if (options->command || options->operands.count != 1)
		return options->command || options->operands.count;
	const char *word = options->operands.items[0];
	return access(word, F_OK) == 0 || (*word != '{' && !strpbrk(word, "=~"));
}

static bool settle(struct flags *flags, const struct source *source, bool files, int64_t last,
		   const char *name)
{
	const char *problem = NULL;
	if (files && source_is_named(source))
		problem = "give files, or an agent or a collector; not both";
	else if (last && flags->since)
		problem = "give --last or --since, not both";
	else if (name && !source->collector)
		problem = "--name needs --collector";
	if (problem)
		log_error("%s", problem);
	return !problem;
}

int top_command(int argc, char **argv)
{
	SCOPED(flags_deinit) struct flags flags;
	flags_init(&flags);
	SCOPED(source_deinit) struct source source;
	source_init(&source);
	bool spikes = false, json = false;
	int64_t last = 0;
	const char *name = NULL;
	const struct option_spec table[] = {
		{ "spikes", OPTION_SWITCH, &spikes, NULL,
		  "find spikes, and say what set each apart" },
		{ "json", OPTION_SWITCH, &json, NULL, "write one line of JSON" },
		{ "last", OPTION_DURATION, &last, "D", "look back this far", MILLISECOND,
		  3650 * DAY },
		{ "name", OPTION_TEXT, &name, "NAME",
		  "the snapshot that the collector keeps under this name" },
		{ "rows", OPTION_INTEGER, &flags.rows, "N",
		  "functions or spikes to show, or 0 for all (default: 25 or 10)" },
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
	if (!settle(&flags, &source, files, last, name))
		return EXIT_USAGE;
	if (!last && !files && !name)
		last = spikes || source.collector ? USUAL_RANGE : USUAL_WINDOW;
	if (last)
		flags_default_since(&flags, last);
	if (flags.rows < 0)
		flags.rows = spikes ? USUAL_SPIKES : USUAL_ROWS;
	flags.format = &formats[spikes][json];
	if ((!files && (!flags_take_selector(&flags, &options) || !source_open(&source))) ||
	    !flags_resolve(&flags))
		return EXIT_USAGE;
	if (files)
		return convert_inputs(&flags, &options,
				      &(struct fold_options){ .no_inline = flags.output.no_inline })
			       ? EXIT_SUCCESS
			       : EXIT_FAILURE;
	SCOPED(profile_release)
	struct profile *profile =
		source.collector ? source_query(&source, &flags, name)
				 : source_snapshot(&source, &flags, &(struct source_trigger){ 0 });
	return profile && (source.collector ? flags_write : flags_emit)(&flags, profile)
		       ? EXIT_SUCCESS
		       : EXIT_FAILURE;
}
