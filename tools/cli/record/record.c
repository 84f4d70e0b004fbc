// Profiles one command or process with a perf of its own. See docs/record.md.
#include <sys/resource.h>

#include "host/paths.h"
#include "profile/copier.h"
#include "tools/cli/commands.h"
#include "tools/cli/flags.h"
#include "tools/cli/local.h"
#include "tools/cli/progress.h"
#include "tools/cli/record/events.h"
#include "tools/cli/record/pinner.h"
#include "tools/cli/record/sampler.h"
#include "tools/cli/record/tail.h"
#include "tools/cli/record/target.h"
#include "tools/cli/record/waits.h"

#define TICK (200 * MILLISECOND)
#define SECOND_SWEEP (150 * MILLISECOND) // By when a process is usually known to be Python.
#define AGENT_PATIENCE (10 * SECOND)

enum stacks { STACKS_AUTO, STACKS_DWARF, STACKS_FP };

static const char usage[] =
	"Usage: perfsnap record [FLAGS] (-- COMMAND... | --pid PID [--for D])\n\n"
	"Profiles one command or process and its descendants, and nothing else. It needs no "
	"agent.\n"
	"The exit status is the command's.";

struct settings {
	int64_t pid, length, frequency, linger, stack_size;
	int stacks; // enum stacks
	bool off_cpu, no_off_cpu; // With neither, it is on where it can be.
	const char *perf;
	text_list event_names;
	const struct event_choice *events;
	char **command;
};

// Times are on CLOCK_MONOTONIC.
struct run {
	const struct settings *settings;
	struct target target;
	struct sampler sampler;
	struct assist *assist; // Or NULL.
	struct waits *waits; // Or NULL.
	struct pinner pinner;
	struct tail tail;
	struct selector *selector;
	int64_t start, end, wall_offset;
	int64_t next_sweep; // Or 0.
	bool left_running; // Descendants of the command, when the recording ended.
};

static void run_deinit(struct run *run)
{
	tail_deinit(&run->tail);
	pinner_deinit(&run->pinner);
	waits_destroy(run->waits);
	assist_destroy(run->assist);
	sampler_deinit(&run->sampler);
	target_deinit(&run->target);
	selector_destroy(run->selector);
}

// *err says why there is no assist, if there is none. False if --off-cpu cannot be had.
static bool attach_bpf(struct run *run, const char *pids, struct error *err)
{
	const struct settings *s = run->settings;
	if (run->assist && !assist_attach(run->assist, run->sampler.pid, err)) {
		assist_destroy(run->assist);
		run->assist = NULL;
	}
	if (run->assist && !s->no_off_cpu)
		run->waits = record_waits_start(run->assist, pids, SECOND / s->frequency,
						run->sampler.ring, err);
	if (s->off_cpu && !run->waits)
		return error_wrap(err, "--off-cpu");
	if (!run->assist)
		log_info("note: %s; " ASSIST_FALLBACK, err->text);
	return true;
}

static bool begin(struct run *run, const struct flags *flags, struct error *err)
{
	const struct settings *s = run->settings;
	if (!(s->command ? target_init_command(&run->target, s->command, err)
			 : target_init_process(&run->target, (pid_t)s->pid, err)))
		return false;
	// Only now, so that the command does not inherit it. Each binary in use holds a descriptor.
	struct rlimit files;
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });

	SCOPED(buf_deinit) struct buf pids = { 0 };
	target_append_pids(&run->target, &pids);
	struct sampler_spec sampling = { s->perf, buf_text(&pids), SECOND / s->frequency,
					 s->stacks == STACKS_FP ? 0 : s->stack_size / 8 * 8,
					 s->events };
	struct error why_not = { 0 };
	if (s->stacks == STACKS_AUTO)
		run->assist = assist_create(s->stack_size, &why_not);
	if (!sampler_init(&run->sampler, &sampling, err))
		return false;
	if (s->stacks == STACKS_AUTO && !attach_bpf(run, sampling.pids, &why_not)) {
		*err = why_not;
		return false;
	}
	// After perf, whose rings have the first claim on locked memory.
	if (!pinner_init(&run->pinner, run->target.pid, run->assist, err))
		log_info("note: binaries that are soon deleted may give no names: %s", err->text);
	run->start = clock_monotonic();
	run->wall_offset = clock_wall() - run->start;
	run->selector = selector_create("process!=\"" TARGET_WAITING_NAME "\"", err);
	struct view view = { .selector = run->selector,
			     .no_inline = flags->output.no_inline,
			     .drop_times = !flags_need_times(flags) };
	if (s->length) {
		view.since = run->start + run->wall_offset;
		view.until = view.since + s->length;
	}
	struct tail_spec folding = {
		run->sampler.stream, sampling.period,	run->wall_offset, run->start, view,
		run->pinner.pins,    run->pinner.scouts
	};
	if (!tail_init(&run->tail, &folding, err))
		return false;
	if (run->waits)
		tail_add_context(&run->tail, (struct context_request){ .waits_since = 1 });
	if (run->waits && !s->command) {
		record_waits_sweep(run->waits, &run->tail);
		run->next_sweep = clock_monotonic() + SECOND_SWEEP;
	}
	return true;
}

// When the recording is to end at the latest, or 0 while that is open.
static int64_t deadline_of(struct run *run)
{
	const struct settings *s = run->settings;
	if (s->command && !target_has_ended(&run->target))
		return 0;
	if (target_interrupted_at())
		return target_interrupted_at();
	return s->command ? run->target.end + s->linger : s->length ? run->start + s->length : 0;
}

static void follow(struct run *run)
{
	const struct settings *s = run->settings;
	// While a command runs, the terminal is its own.
	if (s->length)
		progress_show("of %s: recording", units_duration(s->length).text);
	else if (s->pid)
		progress_show("recording; Ctrl-C ends it");
	bool behind = false;
	for (int64_t next = clock_monotonic() + TICK;;) {
		int64_t deadline = deadline_of(run), now = clock_monotonic();
		bool sampling = run->sampler.pid;
		if ((deadline && now >= deadline) || (!sampling && (s->pid || run->target.ended)))
			break;
		if (run->target.ended)
			progress_show("waiting for what the command left running; Ctrl-C ends it");
		if (run->next_sweep && now >= run->next_sweep) {
			record_waits_sweep(run->waits, &run->tail);
			run->next_sweep = 0;
		}
		if (behind || now >= next) {
			behind = tail_step(&run->tail);
			sampler_flush(&run->sampler);
			next = now + TICK;
		}
		int64_t wake = deadline ? MIN(deadline, next) : next;
		sampler_wait(&run->sampler, behind ? 0 : MAX(wake - clock_monotonic(), 0));
	}
	run->left_running = s->command && run->sampler.pid && s->linger && !target_interrupted_at();
	run->end = run->target.ended ? run->target.end : clock_monotonic();
	if (s->length)
		run->end = MIN(run->end, run->start + s->length);
}

// The GPUs' counters belong to the whole machine, and only an agent reads them.
static void add_counters(struct profile *profile)
{
	SCOPED(mem_release) char *socket = local_socket();
	SCOPED(mem_release) char *since = mem_printf("%019lld", (long long)profile->start);
	SCOPED(mem_release) char *until = mem_printf("%019lld", (long long)profile->end);
	const char *query[] = { "since", since, "until", until, "select", "pid=\"\"", NULL };
	struct local_request request = { socket, "/api/v1/snapshot", query, AGENT_PATIENCE };
	SCOPED(profile_release)
	struct profile *machine = local_fetch(&request, &(struct error){ 0 });
	if (!machine)
		return;
	struct copier copier = copier_over(machine, profile, false);
	vec_each(series, &machine->series) {
		struct profile_series *copy = profile_series(
			profile, profile_text(machine, series->name),
			profile_text(machine, series->unit),
			copier_label_set(&copier, series->labels), series->cumulative);
		vec_each(point, &series->points)
			vec_push(&copy->points, *point);
	}
	copier_deinit(&copier);
}

static void describe(const struct run *run, struct profile *profile)
{
	// What the merge found is the time from the first sample to the last.
	int64_t start = run->start + run->wall_offset;
	profile->start = profile->end ? MIN(profile->start, start) : start;
	profile->end = MAX(profile->end, MAX(run->end + run->wall_offset, start + 1));
	if (run->left_running) {
		SCOPED(mem_release)
		char *notice =
			mem_printf("some descendants were still running %s after the command "
				   "had ended, and were followed no further (see --linger)",
				   units_duration(run->settings->linger).text);
		profile_add_notice(profile, notice);
	}
	vec_each(event, &profile->events)
		if (strcmp(profile_text(profile, event->name), "cpu-clock:u") == 0)
			profile_add_notice(profile,
					   "time in the kernel is left out; root would see it");
}

// Returns whether all went well. A failure has been logged.
static bool conclude(struct run *run, const struct flags *flags)
{
	struct error err;
	progress_show("naming the frames");
	int64_t until = run->settings->command ? clock_monotonic() : run->end;
	if (run->waits && run->sampler.pid) // Or nothing is left to be waiting.
		record_waits_sweep(run->waits, &run->tail);
	if (run->waits)
		tail_add_context(&run->tail, (struct context_request){ .waits_until = until });
	bool whole = sampler_stop(&run->sampler, &err);
	target_restore_signals();
	SCOPED(profile_release) struct profile *profile = tail_finish(&run->tail);
	if (!whole || run->tail.damage.code)
		log_error("the profile is incomplete: %s",
			  whole ? run->tail.damage.text : err.text);
	describe(run, profile);
	if (flags->format->shows_times)
		add_counters(profile);
	return flags_emit(flags, profile) && whole && !run->tail.damage.code;
}

static int record(const struct settings *settings, const struct flags *flags)
{
	SCOPED(run_deinit)
	struct run run = { settings, { .gate = -1, .report = -1 }, SAMPLER_NONE };
	struct error err;
	if (!begin(&run, flags, &err)) {
		if (target_has_ended(&run.target))
			return run.target.status; // By Ctrl-C, say, which is why perf failed.
		log_error("%s", err.text);
		return EXIT_FAILURE;
	}
	if (settings->command && !target_release(&run.target, settings->command[0], &err)) {
		log_error("%s", err.text);
		return run.target.status;
	}
	follow(&run);
	bool ok = conclude(&run, flags);
	return run.target.status ? run.target.status : ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

static bool check_usage(const struct settings *s, const struct options *options)
{
	const char *problem = NULL;
	if (options->operands.count)
		problem = "put -- before the command, as in `perfsnap record -o out.html -- make`";
	else if (!s->command == !s->pid)
		problem = "give either -- COMMAND or --pid PID (see --help)";
	else if (s->length && !s->pid)
		problem = "--for goes with --pid; `timeout` can end a command";
	else if (s->off_cpu && s->no_off_cpu)
		problem = "give --off-cpu or --no-off-cpu, not both";
	else if (s->off_cpu && s->stacks != STACKS_AUTO)
		problem = "--off-cpu needs BPF, and so --stacks auto";
	if (problem)
		log_error("%s", problem);
	return !problem;
}

int record_command(int argc, char **argv)
{
	static const char *const stacks[] = { "auto", "dwarf", "fp", NULL };
	SCOPED(flags_deinit) struct flags flags;
	flags_init(&flags);
	struct settings s = {
		.frequency = 999, .linger = 5 * SECOND, .stack_size = 16 * KIB, .perf = "perf"
	};
	const struct option_spec table[] = {
		{ "pid", OPTION_INTEGER, &s.pid, "PID",
		  "profile this process, until it ends or Ctrl-C", 1, INT32_MAX },
		{ "for", OPTION_DURATION, &s.length, "D", "with --pid, for at most this long",
		  MILLISECOND, 365 * DAY },
		{ "frequency", OPTION_INTEGER, &s.frequency, "HZ",
		  "samples a second on each busy thread", 1, 10000 },
		{ "linger", OPTION_DURATION, &s.linger, "D",
		  "how long to follow descendants that outlive the command", 0, 365 * DAY },
		{ "stacks", OPTION_CHOICE, &s.stacks, NULL,
		  "have BPF copy what is needed, where it can (auto); have perf copy the stack "
		  "(dwarf); or follow frame pointers (fp)",
		  .choices = stacks },
		{ "stack-size", OPTION_SIZE, &s.stack_size, "SIZE",
		  "how much perf copies of each stack, and BPF of one whose end it cannot find",
		  KIB, 63 * KIB },
		{ "event", OPTION_LIST, &s.event_names, "NAME",
		  "also sample this event, and show it; repeatable. off_cpu and all only choose "
		  "what is shown" },
		{ "no-off-cpu", OPTION_SWITCH, &s.no_off_cpu, NULL,
		  "do not record where threads wait" },
		{ "off-cpu", OPTION_SWITCH, &s.off_cpu, NULL,
		  "fail if that cannot be recorded, rather than go on without it" },
		{ "perf", OPTION_TEXT, &s.perf, "PATH", "the perf program" },
		{ "group-by", OPTION_TEXT, &flags.output.group_by, "LABELS",
		  "put a frame at the root for each of pid, tid, thread, event, wait or waker" },
		{ NULL },
	};
	// The first of the flags for waits is --event.
	SCOPED(options_deinit)
	struct options options = { usage, { table, flags.wait_table + 1, flags.output_table } };
	int status;
	if (!options_parse(&options, argc, argv, &status))
		return status;
	s.command = options.command && *options.command ? options.command : NULL;
	if (!check_usage(&s, &options) || !flags_resolve(&flags))
		return EXIT_USAGE;
	if (!flags.output.title && s.command)
		flags.output.title = s.command[0]; // Its arguments may be secret.
	struct error err;
	SCOPED(mem_release) char *perf = paths_perf(s.perf, &err);
	SCOPED(record_events_deinit) struct record_events events = { 0 };
	struct event_wishes wishes = { &s.event_names, perf, s.frequency,
				       !sampler_may_see_kernel() };
	if (!perf || !record_events_init(&events, wishes, &flags.output, &err)) {
		log_error("%s", err.text);
		return perf ? EXIT_USAGE : EXIT_FAILURE;
	}
	s.perf = perf;
	s.events = &events.choice;
	return flags_check_destination(&flags) ? record(&s, &flags) : EXIT_FAILURE;
}
