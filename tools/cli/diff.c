#include "tools/cli/diff.h"

#include "tools/cli/commands.h"
#include "tools/cli/destination.h"
#include "tools/cli/progress.h"

#define EXIT_REGRESSED 3
#define TABLE_ROWS 15
#define JSON_ROWS 100

static const char usage[] =
	"Usage: perfsnap diff BEFORE AFTER [FLAGS]\n"
	"       perfsnap diff [FLAGS] BEFORE... -- AFTER...\n"
	"       perfsnap diff BEFORE AFTER --collector URL [FLAGS]\n\n"
	"Ranks the functions that grew, and says which of them grew by more than noise.\n"
	"A side is a file or a folder, in which each file is one run; three runs or more\n"
	"give the surest answer. With a collector, a side is a selector, a range such as\n"
	"2h..1h, the name of a snapshot, or SELECTOR@RANGE or SELECTOR@NAME.\n"
	"With --gate, the exit status is 3 for a regression, and 1 if a side is empty.\n"
	"PERFSNAP_COLLECTOR, " SOURCE_VARIABLES;

static void job_deinit(struct diff_job *job)
{
	flags_deinit(&job->flags);
	vec_free(&job->sides[DIFF_BEFORE]);
	vec_free(&job->sides[DIFF_AFTER]);
	buf_deinit(&job->out);
}

static bool take_sides(struct diff_job *job, const struct options *options)
{
	text_list *before = &job->sides[DIFF_BEFORE], *after = &job->sides[DIFF_AFTER];
	vec_each(operand, &options->operands)
		vec_push(before, *operand);
	for (char **operand = options->command; operand && *operand; operand++)
		vec_push(after, *operand);
	if (!options->command && before->count == 2)
		vec_push(after, before->items[--before->count]);
	if (before->count && after->count)
		return true;
	log_error("name two things to compare, or several files on each side of -- (see --help)");
	return false;
}

static bool resolve(struct diff_job *job, bool json, int64_t max_nodes)
{
	struct flags *flags = &job->flags;
	struct error err;
	const char *name = json ? "json" : flags->format_name;
	if (json && flags->format_name && strcmp(flags->format_name, name) != 0) {
		log_error("give --json or -f, not both");
		return false;
	}
	job->format = !name && flags->path ? diff_format_for_path(flags->path) : NULL;
	job->format = job->format ? job->format : diff_format_named(name ? name : "top", &err);
	if (job->format && flags->rows < 0)
		flags->rows = strcmp(job->format->name, "json") == 0 ? JSON_ROWS : TABLE_ROWS;
	// The flags' own format is not used, and must only be one that a terminal takes.
	flags->format_name = "top";
	if (job->format && !flags_resolve(flags))
		return false;
	job->options.output = flags->output;
	job->options.max_nodes = (size_t)max_nodes;
	if (job->format && diff_options_parse(&job->options, &job->settings, true, &err))
		return true;
	log_error("%s", err.text);
	return false;
}

static int finish(const struct diff_job *job, bool gate)
{
	struct error err;
	if (!destination_write(job->flags.path, &job->out, &err)) {
		log_error("%s", err.text);
		return EXIT_FAILURE;
	}
	if (job->verdict == DIFF_UNKNOWN)
		log_warning("a side has no samples, so nothing was compared");
	else if (gate && job->verdict == DIFF_REGRESSED)
		log_info("the gate fails: there is a regression");
	return !gate				? EXIT_SUCCESS
	       : job->verdict == DIFF_UNKNOWN	? EXIT_FAILURE
	       : job->verdict == DIFF_REGRESSED ? EXIT_REGRESSED
						: EXIT_SUCCESS;
}

static bool names_a_file(const text_list *side)
{
	return strcmp(side->items[0], "-") == 0 || access(side->items[0], F_OK) == 0;
}

int diff_command(int argc, char **argv)
{
	SCOPED(job_deinit) struct diff_job job = { 0 };
	struct flags *flags = &job.flags;
	flags_init(flags);
	SCOPED(source_deinit) struct source source;
	source_init(&source);
	bool json = false, gate = false;
	int64_t max_nodes = 0;
	const struct option_spec table[] = {
		{ "gate", OPTION_SWITCH, &gate, NULL, "exit with 3 if anything regressed" },
		{ "per", OPTION_TEXT, &job.settings.per, "N,M",
		  "divide each side by the work that it did, such as requests served" },
		{ "threshold", OPTION_TEXT, &job.settings.threshold, "PERCENT",
		  "the least change of a function that counts (default: 5)" },
		{ "total-threshold", OPTION_TEXT, &job.settings.total_threshold, "PERCENT",
		  "the least change of the total that counts (default: 30, or 100 if its "
		  "noise cannot be measured)" },
		{ "absolute", OPTION_SWITCH, &job.options.absolute, NULL,
		  "do not set aside the change that most functions share" },
		{ "replicas", OPTION_TEXT, &job.settings.replicas, "LABELS|none",
		  "what tells replicas apart (default: " DIFF_USUAL_REPLICAS ")" },
		{ "collector", OPTION_TEXT, &source.collector, "URL", "the collector to ask" },
		{ NULL },
	};
	const struct option_spec output_table[] = {
		{ "json", OPTION_SWITCH, &json, NULL, "write one line of JSON" },
		{ "format", OPTION_TEXT, &flags->format_name, "FORMAT",
		  "top, json, folded, svg or html (default: by the extension of -o, else top)",
		  .letter = 'f' },
		{ "output", OPTION_TEXT, &flags->path, "FILE", "write here, not to standard output",
		  .letter = 'o' },
		{ "rows", OPTION_INTEGER, &flags->rows, "N",
		  "functions to list, or 0 for all (default: 15, or 100 in JSON)" },
		{ "max-nodes", OPTION_INTEGER, &max_nodes, "N",
		  "put the call tree in the JSON, with at most N nodes" },
		{ "value", OPTION_TEXT, &flags->output.value, "samples|period|TYPE",
		  "what to add up (default: period, the event's own unit)" },
		{ "no-inline", OPTION_SWITCH, &flags->output.no_inline, NULL,
		  "leave out inlined frames" },
		{ "title", OPTION_TEXT, &flags->output.title, "TEXT",
		  "the heading, for svg and html" },
		{ NULL },
	};
	SCOPED(options_deinit)
	struct options options = {
		usage, { table, output_table, flags->view_table, source.client_table }
	};
	int status;
	if (!options_parse(&options, argc, argv, &status))
		return status;
	if (!take_sides(&job, &options) || !resolve(&job, json, max_nodes))
		return EXIT_USAGE;
	const char *usual = getenv("PERFSNAP_COLLECTOR");
	if (!source.collector && usual && *usual && !names_a_file(&job.sides[DIFF_BEFORE]) &&
	    !names_a_file(&job.sides[DIFF_AFTER]))
		source.collector = usual;
	if (source.collector && !source_open(&source))
		return EXIT_USAGE;
	if (!flags_check_destination(flags))
		return EXIT_FAILURE;
	status = source.collector ? diff_remote(&job, &source) : diff_files(&job);
	progress_hide();
	return status ? status : finish(&job, gate);
}
