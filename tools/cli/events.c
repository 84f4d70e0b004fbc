// `perfsnap events`: the names that --event takes on this machine.
#include <stdio.h>

#include "base/near.h"
#include "base/options.h"
#include "base/text.h"
#include "events/catalog.h"
#include "host/paths.h"
#include "tools/cli/commands.h"

#define USAGE                                                                                  \
	"Usage: perfsnap events [WORD...]\n\n"                                                 \
	"Lists the names that --event takes here: perf's, and this CPU's from libpfm4. With\n" \
	"words, only those that have them all in their name or description, tracepoints too."

struct search {
	const text_list *words;
	struct near near;
	size_t found;
};

static void show_if_wanted(void *context, const struct event_name *event)
{
	struct search *search = context;
	if (!search->words->count && !*event->description && strchr(event->name, ':'))
		return; // There are thousands of tracepoints.
	vec_each(word, search->words)
		if (!strcasestr(event->name, *word) && !strcasestr(event->description, *word)) {
			near_offer(&search->near, event->name);
			return;
		}
	search->found++;
	SCOPED(mem_release)
	char *line = mem_printf("%-44s %-12s %s", event->name, event->source, event->description);
	SCOPED(buf_deinit) struct buf clean = { 0 };
	text_append_clean(&clean, line, strlen(line));
	puts(text_trim(buf_text(&clean)));
}

int events_command(int argc, char **argv)
{
	const char *given = "perf";
	const struct option_spec table[] = {
		{ "perf", OPTION_TEXT, &given, "PATH", "the perf program" },
		{ NULL },
	};
	SCOPED(options_deinit) struct options options = { USAGE, { table } };
	int status;
	if (!options_parse(&options, argc, argv, &status))
		return status;
	struct error err;
	SCOPED(mem_release) char *perf = paths_perf(given, &err);
	if (!perf)
		log_warning("%s", err.text);
	SCOPED(catalog_deinit) struct catalog catalog = { perf };
	const text_list *words = &options.operands;
	struct search search = { words, { words->count ? words->items[0] : "" } };
	catalog_list(&catalog, show_if_wanted, &search);
	SCOPED(buf_deinit) struct buf hint = { 0 };
	near_append(&search.near, &hint);
	near_deinit(&search.near);

	fflush(stdout);
	if (!catalog.libpfm)
		log_warning("%s", catalog.without_libpfm.text);
	if (words->count && !catalog_has_tracefs())
		log_info("note: " CATALOG_WITHOUT_TRACEFS);
	if (!search.found)
		log_error("no event matches%s%s%s", hint.size ? "; did you mean " : "",
			  buf_text(&hint), hint.size ? "?" : "");
	else if (!catalog_has_pmu())
		log_info("note: this machine has no PMU, so only the kernel's own events can be "
			 "sampled");
	return search.found ? EXIT_SUCCESS : EXIT_FAILURE;
}
