#include "tools/cli/flags.h"

#include <errno.h>

#include "base/clock.h"
#include "base/units.h"
#include "profile/grouping.h"
#include "profile/measure.h"
#include "profile/sample_key.h"
#include "tools/cli/destination.h"
#include "tools/cli/progress.h"
#include "tools/cli/report.h"

#define TERMINAL_ROWS 25

void flags_init(struct flags *flags)
{
	*flags = (struct flags){
		.view_table = {
			{ "since", OPTION_TEXT, &flags->since, "T",
			  "keep samples from this time on: RFC 3339, Unix nanoseconds, or a duration ago" },
			{ "until", OPTION_TEXT, &flags->until, "T", "keep samples before this time" },
			{ "select", OPTION_TEXT, &flags->select, "SELECTOR",
			  "keep samples that match, as in {process=\"nginx\",namespace=~\"prod.*\"}" },
			{ "group-by", OPTION_TEXT, &flags->output.group_by, "LABELS",
			  "put a frame at the root for each of pid, tid, thread, event or any label" },
			{ "gpu", OPTION_TEXT, &flags->gpu, "idle|busy",
			  "keep what GPUs' jobs did while their GPUs were so; top ranks the jobs" },
			{ "gpu-threshold", OPTION_TEXT, &flags->gpu_threshold, "PERCENT",
			  "a GPU is idle under this utilization (default: 10)" },
			{ "event", OPTION_TEXT, &flags->output.event, "NAME|all",
			  "the event to show, such as off_cpu (default: the first with samples)" },
			{ "min-wait", OPTION_TEXT, &flags->min_wait, "D",
			  "show off-CPU time, and only the waits that lasted this long" },
			{ "while-waiting-in", OPTION_TEXT, &flags->while_waiting_in, "FUNCTION",
			  "show what the rest of a job did while a thread waited in this function" },
		},
		.output_table = {
			{ "format", OPTION_TEXT, &flags->format_name, "FORMAT",
			  "folded, top, pprof, otlp, speedscope, svg, html, snap, go-pgo or clang-pgo "
			  "(default: by the extension of -o; else top for a terminal and folded for a pipe)",
			  .letter = 'f' },
			{ "output", OPTION_TEXT, &flags->path, "FILE",
			  "write here, not to standard output", .letter = 'o' },
			{ "value", OPTION_TEXT, &flags->output.value, "samples|period|TYPE",
			  "what to add up (default: samples, scaled to the base rate)" },
			{ "no-inline", OPTION_SWITCH, &flags->output.no_inline, NULL,
			  "leave out inlined frames" },
			{ "title", OPTION_TEXT, &flags->output.title, "TEXT",
			  "the heading, for speedscope, svg and html" },
			{ "binary", OPTION_TEXT, &flags->output.binary, "NAME",
			  "for go-pgo and clang-pgo: the binary's name, path or build id" },
			{ "rows", OPTION_INTEGER, &flags->rows, "N",
			  "functions in the top table, or 0 for all (default: 25 on a terminal, else all)" },
		},
		.rows = -1,
	};
	for (flags->wait_table = flags->view_table; strcmp(flags->wait_table->name, "event") != 0;)
		flags->wait_table++;
}

void flags_deinit(struct flags *flags)
{
	selector_destroy(flags->selector);
	free(flags->agent_select);
}

static bool resolve_time(const char *text, int64_t now, int64_t *time, struct error *err)
{
	if (text && !units_parse_time(text, now, time, err))
		return false;
	*time = text ? MAX(*time, 1) : 0; // To a view, 0 is no bound.
	return true;
}

static bool resolve_view(struct flags *flags, struct error *err)
{
	struct view *view = &flags->view;
	int64_t now = clock_wall();
	if (!resolve_time(flags->since, now, &view->since, err))
		return error_wrap(err, "--since");
	if (!resolve_time(flags->until, now, &view->until, err))
		return error_wrap(err, "--until");
	if (view->until && view->since >= view->until)
		return error_set(err, EINVAL, "--since (%s) must come before --until (%s)",
				 units_time(view->since).text, units_time(view->until).text);
	if (flags->select) {
		view->selector = flags->selector = selector_create(flags->select, err);
		if (!view->selector)
			return false;
	}
	if (!view_set_min_wait(view, flags->min_wait, err))
		return error_wrap(err, "--min-wait");
	if (!view_set_while_waiting_in(view, flags->while_waiting_in, err))
		return error_wrap(err, "--while-waiting-in");
	if (!view_set_gpu(view, flags->gpu, err))
		return error_wrap(err, "--gpu");
	if (!view_set_gpu_threshold(view, flags->gpu_threshold, err) ||
	    !view_check_gpu(view, "--gpu", err))
		return error_wrap(err, "--gpu-threshold");
	flags->output.usual_event = view_usual_event(view);
	if (flags->select)
		flags->agent_select = view_looks_at_jobs(view) ? view_wide_selector(view)
							       : mem_string(flags->select);
	SCOPED(grouping_deinit) struct grouping grouping = { 0 };
	return grouping_init(&grouping, flags->output.group_by, false, err);
}

static bool resolve_output(struct flags *flags, struct error *err)
{
	bool terminal = destination_is_terminal(flags->path);
	if (!flags->format_name && flags->path)
		flags->format = output_format_for_path(flags->path);
	if (!flags->format) {
		const char *usual = terminal ? "top" : "folded";
		flags->format =
			output_format_named(flags->format_name ? flags->format_name : usual, err);
	}
	if (!flags->format)
		return false;
	flags->output.rows = flags->rows >= 0 ? (size_t)flags->rows : terminal ? TERMINAL_ROWS : 0;
	return !terminal || !flags->format->binary ||
	       error_set(err, EINVAL, "%s is a binary format: name a file with -o, or use a pipe",
			 flags->format->name);
}

bool flags_take_selector(struct flags *flags, const struct options *options)
{
	if (options->command || options->operands.count + (flags->select != NULL) > 1) {
		log_error(
			"give one selector, in quotes, as in '{process=\"nginx\",host=\"web1\"}'");
		return false;
	}
	if (options->operands.count)
		flags->select = options->operands.items[0];
	return true;
}

void flags_default_since(struct flags *flags, int64_t length)
{
	int64_t until;
	if (flags->since)
		return;
	bool anchored = flags->until &&
			units_parse_time(flags->until, clock_wall(), &until, &(struct error){ 0 });
	flags->usual_since = anchored ? units_time(until - length) : units_duration(length);
	flags->since = flags->usual_since.text;
}

bool flags_resolve(struct flags *flags)
{
	struct error err;
	if (resolve_view(flags, &err) && resolve_output(flags, &err))
		return true;
	log_error("%s", err.text);
	return false;
}

bool flags_check_destination(const struct flags *flags)
{
	struct error err;
	if (destination_check(flags->path, &err))
		return true;
	log_error("%s", err.text);
	return false;
}

bool flags_filter(const struct flags *flags)
{
	return flags->view.since || flags->view.until || flags->view.selector ||
	       view_needs_times(&flags->view);
}

bool flags_need_times(const struct flags *flags)
{
	return flags->format->shows_times || view_needs_times(&flags->view);
}

// Returns whether it has said all that there is to say of the events.
static bool report_waits(const struct flags *flags, const struct measure *measure, size_t sampled)
{
	const struct profile *profile = measure->profile;
	uint32_t waits = wait_event(profile);
	struct profile_sample sum = { 0 };
	vec_each(sample, &profile->samples)
		if (sample->event == waits)
			sample_add(&sum, sample);
	if (flags->view.while_waiting_in && !sampled)
		log_warning("no other thread of the job was recorded during those waits");
	else if (flags->view.while_waiting_in)
		return measure->by_default;
	else if (flags->view.min_wait && waits == WAIT_NO_EVENT && sampled)
		log_warning("there is no off-CPU time for --min-wait to filter; `perfsnap record` "
			    "and --off-cpu capture it");
	else if (flags->view.min_wait && waits != WAIT_NO_EVENT && !sum.count)
		log_warning("no wait%s lasted %s",
			    flags->select ? " that matches the selector" : "",
			    units_duration(flags->view.min_wait).text);
	else if (!sum.count || !measure->by_default || flags->format->every_event)
		return false;
	else if (measure->waits == WAIT_NO_EVENT && sampled == 2)
		log_info("showing %s; there is also %s of off-CPU time: see --event " WAIT_EVENT,
			 measure->event, units_duration(sum.weight).text);
	else if (sampled == 1 && !flags->view.min_wait)
		log_info("showing off-CPU time, since there are no other samples");
	else
		return flags->view.min_wait;
	return true;
}

static void report_events(const struct flags *flags, const struct measure *measure)
{
	size_t sampled = 0, shown = 0;
	for (size_t i = 0; i < measure->profile->events.count; i++) {
		sampled += measure->sampled[i];
		shown += measure->sampled[i] && measure->shown[i];
	}
	if (report_waits(flags, measure, sampled))
		return;
	SCOPED(buf_deinit) struct buf names = { 0 };
	measure_append_events(measure, &names);
	if (!sampled && flags->view.gpu)
		log_warning("no samples%s were taken in a job whose GPU was %s",
			    flags->select ? " that match the selector" : "", flags->gpu);
	else if (!sampled && flags_filter(flags))
		log_warning("no samples match the %s", !flags->select ? "time range"
						       : flags->since || flags->until
							       ? "selector and the time range"
							       : "selector");
	else if (!sampled)
		log_warning("there are no samples");
	else if (!shown)
		log_warning("there are no samples of %s, only of %s", measure->event,
			    buf_text(&names));
	else if (measure->by_default && sampled > 1 && !flags->format->every_event)
		log_info("showing the event %s; --event takes all, %s", measure->event,
			 buf_text(&names));
}

// Samples get the label `span`, and pieces of waits their waker, in a merge, which a lone snapshot
// has not been through.
static bool write_labelled(const struct flags *flags, const struct profile *profile,
			   struct buf *out, struct error *err)
{
	if (!flags->output.group_by || profile->kind == PROFILE_MERGED ||
	    (!profile->spans.count && wait_event(profile) == WAIT_NO_EVENT))
		return flags->format->write(profile, &flags->output, out, err);
	struct merge *merge = merge_create(&(struct view){ 0 });
	bool ok = merge_add(merge, profile, err);
	SCOPED(profile_release) struct profile *labelled = merge_finish(merge);
	return ok && flags->format->write(labelled, &flags->output, out, err);
}

bool flags_write(const struct flags *flags, const struct profile *profile)
{
	struct error err;
	struct measure measure;
	SCOPED(buf_deinit) struct buf out = { 0 };
	progress_show("writing %s", flags->format->name);
	bool ok = measure_init(&measure, profile, &flags->output, &err) &&
		  write_labelled(flags, profile, &out, &err);
	progress_hide();
	if (!ok || !destination_write(flags->path, &out, &err)) {
		log_error("%s", err.text);
		return false;
	}
	report_notices(profile, flags->all_notices);
	report_losses(profile);
	report_events(flags, &measure);
	return true;
}

bool flags_emit(const struct flags *flags, const struct profile *profile)
{
	if (!view_needs_times(&flags->view))
		return flags_write(flags, profile);
	// The range has been cut already, and by the clock that stamped the samples.
	struct view view = flags->view;
	view.since = view.until = 0;
	view.selector = view_looks_at_jobs(&view) ? view.selector : NULL;
	view.drop_times = !flags->format->shows_times;
	struct error err;
	SCOPED(profile_release) struct profile *part = view_apply(&view, profile, &err);
	if (part)
		return flags_write(flags, part);
	progress_hide();
	report_notices(profile, flags->all_notices);
	log_error("%s", err.text);
	return false;
}
