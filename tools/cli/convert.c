#include <errno.h>
#include <sys/stat.h>

#include "tools/cli/commands.h"
#include "tools/cli/flags.h"
#include "tools/cli/inputs.h"

#define USAGE                                                                            \
	"Usage: perfsnap convert INPUT... [FLAGS]\n\n"                                   \
	"Merges the inputs and writes them in another format. An INPUT is perf.data, a " \
	"snapshot,\n"                                                                    \
	"pprof or folded text; a folder of those; or - for standard input."

struct conversion {
	const struct flags *flags;
	struct profile *only; // The first input, while there is no other and no filter.
	struct merge *merge;
	bool abandoned;
};

static bool add_to_merge(struct conversion *conversion, const struct profile *profile)
{
	struct error err;
	if (!conversion->merge)
		conversion->merge = merge_create(&conversion->flags->view);
	if (merge_add(conversion->merge, profile, &err))
		return true;
	log_error("%s", err.text);
	conversion->abandoned = true;
	return false;
}

static bool take_input(void *context, struct input *input)
{
	struct conversion *conversion = context;
	const struct flags *flags = conversion->flags;
	if (!conversion->only && !conversion->merge && !flags_filter(flags)) {
		conversion->only = input->profile;
		input->profile = NULL;
		return true;
	}
	if (!input->profile->end && input->profile->samples.count && (flags->since || flags->until))
		log_warning("%s has no times, so none of it is in the time range", input->name);
	SCOPED(profile_release) struct profile *first = conversion->only;
	conversion->only = NULL;
	return (!first || add_to_merge(conversion, first)) &&
	       add_to_merge(conversion, input->profile);
}

// A mistyped path would otherwise show only as missing names.
static bool check_path(const char *flag, const char *path, bool folder)
{
	struct stat status;
	if (!path)
		return true;
	if (stat(path, &status) == 0) {
		if (S_ISDIR(status.st_mode) == folder)
			return true;
		errno = folder ? ENOTDIR : EISDIR;
	}
	log_error("%s %s: %m", flag, path);
	return false;
}

int convert_command(int argc, char **argv)
{
	SCOPED(flags_deinit) struct flags flags;
	flags_init(&flags);
	struct fold_options fold = { 0 };
	const struct option_spec table[] = {
		{ "symfs", OPTION_TEXT, &fold.symfs, "DIR",
		  "look under DIR for the binaries of a perf.data from another machine" },
		{ "kallsyms", OPTION_TEXT, &fold.kallsyms, "FILE",
		  "a copy of that machine's /proc/kallsyms" },
		{ NULL },
	};
	SCOPED(options_deinit)
	struct options options = { USAGE, { flags.view_table, flags.output_table, table } };
	int status;
	if (!options_parse(&options, argc, argv, &status))
		return status;
	if (!inputs_given(&options) || !flags_resolve(&flags))
		return EXIT_USAGE;
	if (!check_path("--symfs", fold.symfs, true) ||
	    !check_path("--kallsyms", fold.kallsyms, false))
		return EXIT_FAILURE;
	fold.no_inline = flags.output.no_inline;

	struct conversion conversion = { &flags };
	bool whole = inputs_read(&options, &fold, take_input, &conversion);
	SCOPED(profile_release)
	struct profile *profile =
		conversion.merge ? merge_finish(conversion.merge) : conversion.only;
	// What could not be read at all must not take the place of a good file.
	if (!profile || conversion.abandoned || (!whole && !profile->samples.count))
		return EXIT_FAILURE;
	return flags_emit(&flags, profile) && whole ? EXIT_SUCCESS : EXIT_FAILURE;
}
