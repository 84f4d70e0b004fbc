#include "tools/cli/convert.h"

#include <errno.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/huge_pages.h"
#include "tools/cli/commands.h"
#include "tools/cli/gather.h"
#include "tools/cli/inputs.h"

#define USAGE                                                                            \
	"Usage: perfsnap convert INPUT... [FLAGS]\n\n"                                   \
	"Merges the inputs and writes them in another format. An INPUT is perf.data, a " \
	"snapshot,\n"                                                                    \
	"pprof or folded text; a folder of those; or - for standard input."

#define HEAP_STEP (128 << 20)

struct conversion {
	const struct flags *flags;
	struct gather *gather;
	struct error err; // Why the reading was stopped, if it was.
};

static bool take_input(void *context, struct input *input)
{
	struct conversion *conversion = context;
	const struct flags *flags = conversion->flags;
	struct profile *profile = input->profile;
	input->profile = NULL;
	if (!profile->end && profile->samples.count && (flags->since || flags->until))
		log_warning("%s has no times, so none of it is in the time range", input->name);
	return gather_add(conversion->gather, profile, &conversion->err);
}

bool convert_inputs(struct flags *flags, const struct options *options,
		    const struct fold_options *fold)
{
	flags->view.drop_times = flags->view.drop_series = !flags->format->shows_times;
	SCOPED(gather_release)
	struct gather *gather = gather_create(&flags->view, flags_filter(flags));
	struct conversion conversion = { flags, gather };
	bool whole = inputs_read(options, fold, take_input, &conversion);
	SCOPED(profile_release) struct profile *profile = NULL;
	if (conversion.err.code || !gather_finish(gather, &profile, &conversion.err))
		log_error("%s", conversion.err.text);
	// What could not be read at all must not take the place of a good file.
	return profile && (whole || profile->samples.count) && flags_write(flags, profile) && whole;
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

// Folding looks things up all over a heap of small blocks, as well as in large ones. So the heap
// grows by one long step, which takes no memory until it is used.
static void use_huge_pages(void)
{
	huge_pages_want();
	mallopt(M_TOP_PAD, HEAP_STEP);
	char *start = sbrk(0);
	void *volatile block = malloc(MIB);
	start -= (uintptr_t)start % (size_t)getpagesize();
	madvise(start, (size_t)((char *)sbrk(0) - start), MADV_HUGEPAGE);
	free(block);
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
	fold.names_only = strcmp(flags.format->name, "folded") == 0 && !flags_filter(&flags);
	use_huge_pages();
	return convert_inputs(&flags, &options, &fold) ? EXIT_SUCCESS : EXIT_FAILURE;
}
