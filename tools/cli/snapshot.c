#include "tools/cli/commands.h"
#include "tools/cli/source.h"

#define USUAL_WINDOW (30 * SECOND)

static const char usage[] =
	"Usage: perfsnap snapshot [SELECTOR] [--socket PATH | --agent URL | --collector URL] "
	"[FLAGS]\n\n"
	"Asks the agent on this machine, or through a collector every agent that matches, for a\n"
	"profile up to this instant; by default, of the last 30 seconds.\n" SOURCE_VARIABLES;

static bool settle_window(struct flags *flags, struct source_trigger *trigger)
{
	const char *problem = NULL;
	if (trigger->last && flags->since)
		problem = "give --last or --since, not both";
	else if (trigger->ahead && flags->until)
		problem = "give --for or --until, not both";
	else if (trigger->frequency && !trigger->ahead)
		problem = "--frequency needs --for, since the past was sampled at its own rate";
	else if (trigger->off_cpu && !trigger->ahead)
		problem = "--off-cpu needs --for; for waits that an agent has recorded, give "
			  "--event off_cpu";
	if (problem) {
		log_error("%s", problem);
		return false;
	}
	if (!trigger->last && !trigger->ahead && !flags->since)
		trigger->last = USUAL_WINDOW;
	if (flags->until) {
		flags_default_since(flags, trigger->last);
		trigger->last = 0;
	}
	return true;
}

int snapshot_command(int argc, char **argv)
{
	SCOPED(flags_deinit) struct flags flags;
	flags_init(&flags);
	flags.all_notices = true; // They name the nodes that did not answer.
	SCOPED(source_deinit) struct source source;
	source_init(&source);
	struct source_trigger trigger = { 0 };
	const struct option_spec table[] = {
		{ "last", OPTION_DURATION, &trigger.last, "D", "look back this far", MILLISECOND,
		  3650 * DAY },
		{ "for", OPTION_DURATION, &trigger.ahead, "D", "look forward this long",
		  MILLISECOND, DAY },
		{ "frequency", OPTION_INTEGER, &trigger.frequency, "HZ",
		  "raise the rate during --for, as far as the agent allows", 1, 1000000 },
		{ "off-cpu", OPTION_SWITCH, &trigger.off_cpu, NULL,
		  "also record where threads wait, during --for" },
		{ "name", OPTION_TEXT, &trigger.name, "NAME",
		  "have the collector keep it under this name" },
		{ "reason", OPTION_TEXT, &trigger.reason, "TEXT",
		  "why it was taken, to be kept with it" },
		{ NULL },
	};
	SCOPED(options_deinit)
	struct options options = { usage,
				   { table, source.table, flags.view_table, flags.output_table,
				     source.client_table } };
	int status;
	if (!options_parse(&options, argc, argv, &status))
		return status;
	if (!flags_take_selector(&flags, &options) || !settle_window(&flags, &trigger) ||
	    !flags_resolve(&flags) || !source_open(&source))
		return EXIT_USAGE;
	if (!flags_check_destination(&flags))
		return EXIT_FAILURE;
	SCOPED(profile_release)
	struct profile *profile = source_snapshot(&source, &flags, &trigger);
	if (!profile)
		return EXIT_FAILURE;
	if (source.collector && profile->name)
		log_info("kept as \"%s\", for `perfsnap query --name`",
			 profile_text(profile, profile->name));
	return flags_emit(&flags, profile) ? EXIT_SUCCESS : EXIT_FAILURE;
}
