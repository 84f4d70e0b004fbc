#include "agent/pipeline/folding.h"

#include <malloc.h>
#include <sys/utsname.h>

#include "agent/gpu/gpu.h"
#include "agent/labels/labeller.h"
#include "agent/pipeline/filter.h"
#include "agent/pipeline/keeper.h"
#include "agent/trigger/spans.h"
#include "base/resident.h"
#include "fold/context.h"
#include "profile/snapshot.h"

// Reading /proc is costly, and losses come when the machine is already busy.
#define LEAST_BETWEEN_REREADS SECOND
#define BETWEEN_TRIMS (30 * SECOND)

struct folding {
	struct folding_config config;
	struct workers *workers;
	VEC(struct step) waiting;
	struct folding_backlog backlog;

	// The worker's, while the job is busy.
	struct job job;
	struct step current;
	struct folder *folder;
	struct keeper *keeper;
	bool kernel_kept, processes_stale;
	int64_t next_reread, next_trim;
	unsigned long cuts;
};

static void add_context(struct folding *f, struct context_request request)
{
	request.wall_offset = windows_wall_offset();
	request.base_period = f->config.base_period;
	request.kernel = f->keeper && !f->kernel_kept;
	f->kernel_kept = true;
	SCOPED(buf_deinit) struct buf context = { 0 };
	context_capture(&request, &context);
	keeper_add_context(f->keeper, &context);
	struct error err;
	if (!folder_add_context(f->folder, context.data, context.size, &err))
		log_every(MINUTE, LOG_LEVEL_WARNING, "read this machine's state: %s", err.text);
}

static void reread_processes_if_needed(struct folding *f)
{
	if ((!f->processes_stale && !folder_wants_processes(f->folder)) ||
	    clock_monotonic() < f->next_reread)
		return;
	add_context(f, (struct context_request){ .processes = true });
	f->processes_stale = false;
	f->next_reread = clock_monotonic() + LEAST_BETWEEN_REREADS;
}

// A replay makes a profile of each file, and needs their labels by then.
static void keep_labels(struct folding *f)
{
	SCOPED(profile_release) struct profile *processes = folder_list_processes(f->folder);
	if (processes->processes.count <= 1)
		return;
	struct standings standings = labeller_apply(f->config.labeller, processes);
	standings_deinit(&standings);
	folding_label_machine(processes, NULL, f->config.labels);
	SCOPED(buf_deinit) struct buf context = { 0 };
	context_capture(&(struct context_request){ windows_wall_offset(), f->config.base_period,
						   .labelled = processes },
			&context);
	keeper_add_late_context(f->keeper, &context);
}

static void fold_file(struct folding *f, struct step *step)
{
	f->processes_stale |= step->after_loss;
	reread_processes_if_needed(f);
	add_context(f, (struct context_request){ .horizon = step->file.horizon });
	keeper_add_file(f->keeper, step->file.fd, step->file.bytes);
	struct error err;
	if (!folder_add_fd(f->folder, step->file.fd, step->file.horizon, &err) &&
	    !step->file.salvaged) {
		log_every(MINUTE, LOG_LEVEL_WARNING, "fold a recording: %s", err.text);
		step->damaged = true;
	}
	fd_release(&step->file.fd);
	if (keeper_is_keeping(f->keeper))
		keep_labels(f);
	reread_processes_if_needed(f);
}

void folding_label_machine(struct profile *profile, const char *host, const text_list *labels)
{
	profile->labels = profile_label_with(profile, profile->labels, "host", host);
	vec_each(label, labels) {
		SCOPED(mem_release) char *key = mem_string(*label);
		size_t length = strcspn(key, "=");
		key[length] = 0;
		profile->labels =
			profile_label_with(profile, profile->labels, key, key + length + 1);
	}
}

static void describe(const struct folding_config *config, const struct step *step,
		     struct profile *profile)
{
	struct utsname system = { 0 };
	uname(&system);
	SCOPED(mem_release) char *cpus = mem_printf("%zu", step->cpus);
	const char *attributes[][2] = { { "kernel", system.release },
					{ "arch", system.machine },
					{ "cpus", cpus },
					{ "version", PERFSNAP_VERSION } };
	for (size_t i = 0; i < ARRAY_SIZE(attributes); i++)
		profile->attributes = profile_label_with(profile, profile->attributes,
							 attributes[i][0], attributes[i][1]);
	int64_t offset = step->window.wall_offset;
	vec_each(gap, &step->window.gaps)
		vec_push(&profile->gaps,
			 (struct profile_span){ profile_string(profile, gap->why), 0,
						gap->start + offset, gap->end + offset });
	vec_each(notice, config->notices)
		profile_add_notice(profile, *notice);
	if (step->notice)
		profile_add_notice(profile, step->notice);
	if (step->waits_notice)
		profile_add_notice(profile, step->waits_notice);
}

// Takes the profile, and returns what may be shown of it.
static struct profile *complete(struct folding *f, struct step *step, struct profile *profile)
{
	const struct window *window = &step->window;
	// Labels come first, since rules may test them.
	folding_label_machine(profile, f->config.host, f->config.labels);
	SCOPED(standings_deinit)
	struct standings standings = labeller_apply(f->config.labeller, profile);
	profile = filter_apply(f->config.filter, profile, &standings);
	labeller_add_throttling(f->config.labeller, profile, window->start, window->end,
				window->wall_offset);
	describe(&f->config, step, profile);
	spans_list(f->config.spans, step->window.wall_offset, profile);
	struct error err;
	if (!snapshot_encode(profile, &step->encoded, &err))
		log_every(MINUTE, LOG_LEVEL_WARNING, "add to the history: %s", err.text);
	return profile;
}

static void peek(struct folding *f, struct step *step)
{
	const struct window *window = &step->window;
	if (window->end <= window->start)
		return;
	struct profile *profile =
		folder_peek(f->folder, window->start, window->end, window->wall_offset);
	gpu_peek(f->config.gpu, window->end, window->wall_offset, profile);
	profile_destroy(complete(f, step, profile));
}

static void cut(struct folding *f, struct step *step)
{
	const struct window *window = &step->window;
	struct profile *profile =
		folder_cut(f->folder, window->start, window->end, window->wall_offset);
	gpu_drain(f->config.gpu, window->end, window->wall_offset, profile);
	step->profile = complete(f, step, profile);
	labeller_close_window(f->config.labeller, window->end);
	spans_forget(f->config.spans, window->end);
	resident_trim_seldom(&f->cuts);
	if (window->end >= f->next_trim) {
		malloc_trim(0); // Or one busy spell would set the agent's size for good.
		f->next_trim = window->end + BETWEEN_TRIMS;
	}
}

static void keep_notes(struct folding *f)
{
	SCOPED(buf_deinit) struct buf notes = folder_take_notes(f->folder);
	if (!notes.size)
		return;
	SCOPED(buf_deinit) struct buf context = { 0 };
	context_capture(&(struct context_request){ windows_wall_offset(), f->config.base_period,
						   .notes = &notes },
			&context);
	keeper_add_late_context(f->keeper, &context);
}

static void run_step(void *context)
{
	struct folding *f = context;
	struct step *step = &f->current;
	int64_t cpu_before = clock_read(CLOCK_THREAD_CPUTIME_ID);
	struct fold_stats before = folder_stats(f->folder);
	switch (step->kind) {
	case STEP_PERF:
	case STEP_RATE:
		add_context(f, (struct context_request){ .rate_since = step->since,
							 .rate_period = step->period,
							 .processes = step->kind == STEP_PERF });
		break;
	case STEP_BEGIN:
		add_context(f, (struct context_request){ .begin = step->since });
		break;
	case STEP_WAITS:
		add_context(f, (struct context_request){ .waits_since = step->since,
							 .waits_until = step->until,
							 .waiting = &step->waiting });
		buf_deinit(&step->waiting);
		break;
	case STEP_FILE:
		fold_file(f, step);
		break;
	case STEP_CUT:
		cut(f, step);
		break;
	case STEP_PEEK:
		peek(f, step);
		break;
	}
	keep_notes(f);
	step->cpu = clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu_before;
	step->stats = folder_stats(f->folder);
	step->samples = step->stats.samples - before.samples;
	step->waits = step->stats.waits - before.waits;
}

static void start_next(struct folding *f)
{
	if (f->job.busy || !f->waiting.count)
		return;
	f->current = f->waiting.items[0];
	vec_remove(&f->waiting, 0, 1);
	f->backlog.running_since = clock_monotonic();
	workers_submit(f->workers, &f->job);
}

static void finish_step(void *context)
{
	struct folding *f = context;
	struct step step = f->current;
	f->backlog.steps--;
	f->backlog.bytes -= step.file.bytes;
	f->backlog.running_since = 0;
	start_next(f);
	f->config.done(f->config.context, &step);
	vec_free(&step.window.gaps);
	free(step.notice);
	free(step.waits_notice);
}

void folding_add(struct folding *f, struct step step)
{
	// Of several perfs that came and went without leaving a file, only the last matters.
	struct step *last = f->waiting.count ? &f->waiting.items[f->waiting.count - 1] : NULL;
	if (last && last->kind == STEP_PERF && step.kind == STEP_PERF) {
		*last = step;
		return;
	}
	vec_push(&f->waiting, step);
	f->backlog.steps++;
	f->backlog.bytes += step.file.bytes;
	start_next(f);
}

struct folding_backlog folding_backlog(const struct folding *f)
{
	return f->backlog;
}

struct folding *folding_create(const struct folding_config *config, struct workers *workers,
			       struct error *err)
{
	struct folding *f = mem_zeroed(1, sizeof(*f));
	*f = (struct folding){ *config, workers, .job = { run_step, finish_step, f } };
	if (config->keep_dir &&
	    !(f->keeper = keeper_create(config->keep_dir, config->keep_cap, err)))
		error_prefix(err, "--keep-recordings");
	else if ((f->folder = folder_create(&config->fold, err)))
		return f;
	folding_destroy(f);
	return NULL;
}

void folding_destroy(struct folding *f)
{
	if (!f)
		return;
	folder_destroy(f->folder);
	keeper_destroy(f->keeper);
	vec_free(&f->waiting);
	free(f);
}
