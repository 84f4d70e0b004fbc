// Adds a sample to the profile: its event, its weight, and whose it is.
#include <stdio.h>

#include "base/text.h"
#include "fold/state.h"

#define UNKNOWN "[unknown]"
#define CHECK_SIZE_EVERY 1024 // Samples.
#define NO_ROW UINT32_MAX
#define MAX_ANCESTORS 16

static bool is_clock(const struct perf_event *event)
{
	return event->type == PERF_TYPE_SOFTWARE && (event->config == PERF_COUNT_SW_CPU_CLOCK ||
						     event->config == PERF_COUNT_SW_TASK_CLOCK);
}

static uint32_t add_event(struct folder *f, const struct perf_event *event)
{
	char name[sizeof(event->name)];
	snprintf(name, sizeof(name), "%s", event->name);
	// Whether idle time was left out does not make it another event.
	if (text_ends_with(name, ":I"))
		name[strlen(name) - 2] = 0;
	return profile_event(f->profile, name, is_clock(event) ? "nanoseconds" : "count",
			     is_clock(event) ? f->surroundings.base_period : 0);
}

// All of the header's, in its order, since the first with samples is the default.
void samples_add_events(struct folder *f)
{
	while (f->event_rows.count < f->events.count)
		vec_push(&f->event_rows, NO_ROW);
	vec_each(tag, &f->tags) {
		const struct perf_event *event =
			*tag < f->events.count ? &f->events.items[*tag] : NULL;
		if (event && f->event_rows.items[*tag] == NO_ROW &&
		    (event->type != PERF_TYPE_SOFTWARE || event->config != PERF_COUNT_SW_DUMMY))
			f->event_rows.items[*tag] = add_event(f, event);
	}
}

static uint32_t event_row(struct folder *f, uint32_t tag)
{
	if (tag >= f->event_rows.count || f->event_rows.items[tag] == NO_ROW)
		samples_add_events(f);
	if (f->event_rows.items[tag] == NO_ROW)
		f->event_rows.items[tag] = add_event(f, &f->events.items[tag]);
	return f->event_rows.items[tag];
}

// Most processes exec just after their fork, and the record of that may be among the lost.
static bool is_doubtful(const struct folder *f, const struct process *process, int64_t time)
{
	return f->doubt_until && process->inherited && time >= f->doubt_from &&
	       process->since >= f->doubt_from - SECOND && process->since <= f->doubt_until;
}

static bool needs_look_up(const struct folder *f, const struct process *process,
			  const struct perf_sample *sample, int64_t time)
{
	if (!process->described || is_doubtful(f, process, time))
		return true;
	return process->since <= f->doubt_until && time >= f->doubt_from &&
	       sample->mode == PERF_RECORD_MISC_USER && !space_find(process->space, sample->ip);
}

// /proc tells of now, which is good for then unless the pid has since become something else.
static bool look_up(struct folder *f, struct process *process, int64_t time)
{
	if (!process->pid || (process->looked_up && time - process->looked_up < SECOND) ||
	    (int64_t)map_get(&f->survey.new_images, (uint32_t)process->pid) > time)
		return false;
	process->looked_up = time;
	f->lookups_left--;
	SCOPED(arena_deinit) struct arena arena = { 0 };
	process_reading reading;
	if (!scan_process(process->pid, &arena, &reading) || reading.started > time ||
	    !reading.maps.len)
		return false;
	scan_apply(&reading, &f->table, f->modules);
	return true;
}

// A label that may be wrong could let out what the user has excluded, so none is guessed.
static const char *cgroup_of(struct folder *f, struct process *process, uint64_t id)
{
	const char *path = id ? cgroups_find(&f->cgroups, id) : NULL;
	if (path)
		return path;
	if (f->options.live && !process->cgroup_read) {
		process->cgroup_read = true;
		free(process->cgroup);
		process->cgroup = cgroups_of_process(process->pid);
	}
	return process->cgroup_read || !id ? process->cgroup : NULL;
}

// Those above its parent, and below init.
static uint32_t ancestors_of(struct folder *f, const struct process *process)
{
	char text[MAX_ANCESTORS * sizeof(" 2147483647")];
	size_t size = 0;
	for (int n = 0; n < MAX_ANCESTORS; n++) {
		process = table_process(&f->table, process->parent_pid);
		if (!process || process->parent_pid <= 1)
			break;
		size += (size_t)snprintf(text + size, sizeof(text) - size, "%s%d", n ? " " : "",
					 process->parent_pid);
	}
	return size ? profile_string(f->profile, text) : 0;
}

static uint32_t add_thread(struct folder *f, const struct perf_sample *sample,
			   const struct thread *thread, bool named)
{
	struct profile *profile = f->profile;
	struct profile_process row = { sample->pid };
	// The agent samples no idle CPU, so to it pid 0 is a task outside its PID namespace.
	const char *name = sample->pid || f->surroundings.known ? UNKNOWN : "swapper";
	const char *thread_name = name;
	if (thread && sample->pid) {
		struct process *process = thread->process;
		if (named && (*process->name || *thread->name)) {
			name = *process->name ? process->name : thread->name;
			thread_name = *thread->name ? thread->name : name;
		}
		row.parent_pid = process->parent_pid;
		row.ancestors = ancestors_of(f, process);
		const char *cgroup = cgroup_of(f, process, sample->cgroup);
		row.labels = cgroup ? profile_label_with(profile, 0, "cgroup", cgroup) : 0;
	}
	row.name = profile_string(profile, name);
	struct profile_thread thread_row = { profile_process(profile, row),
					     thread ? thread->tid : sample->tid };
	thread_row.name = profile_string(profile, thread_name);
	return profile_thread(profile, thread_row);
}

uint32_t samples_thread_row(struct folder *f, const struct perf_sample *sample,
			    struct thread *thread, bool named)
{
	if (!thread || !named)
		return add_thread(f, sample, thread, named);
	if (thread->stamp != f->stamp || thread->cgroup_id != sample->cgroup) {
		thread->row = add_thread(f, sample, thread, true);
		thread->stamp = f->stamp;
		thread->cgroup_id = sample->cgroup;
	}
	return thread->row;
}

static bool is_full(struct folder *f)
{
	if (!f->full && f->profile->samples.count % CHECK_SIZE_EVERY == CHECK_SIZE_EVERY - 1)
		f->full = profile_bytes(f->profile) >
			  (f->options.live ? FOLD_MAX_LIVE_BYTES : FOLD_MAX_BYTES);
	return f->full;
}

bool samples_admit(struct folder *f, int64_t time)
{
	if (time < f->surroundings.begin || (f->options.live && !f->surroundings.begin))
		return false;
	if (is_full(f))
		profile_add_loss(f->profile, "dropped_samples", 1);
	return !f->full;
}

struct stack_result samples_take_stack(struct folder *f, const struct perf_sample *sample,
				       int64_t time)
{
	struct thread *thread = table_thread(&f->table, sample->pid, sample->tid);
	if (thread && f->lookups_left && needs_look_up(f, thread->process, sample, time) &&
	    look_up(f, thread->process, time))
		thread = table_thread(&f->table, sample->pid, sample->tid);
	struct stack_request request = { sample, thread, time,
					 thread && is_doubtful(f, thread->process, time) };
	struct stack_result result =
		f->options.no_names ? (struct stack_result){ 0 } : stacks_fold(f, &request);
	result.thread = thread;
	return result;
}

// Whether it could be added to the latest sample of its stack. If not, it is to be the latest.
static bool add_to_latest(struct folder *f, const struct profile_sample *sample)
{
	while (f->latest_samples.count <= sample->stack)
		vec_push(&f->latest_samples, 0);
	uint32_t *latest = &f->latest_samples.items[sample->stack];
	struct profile_sample *sum = *latest ? &f->profile->samples.items[*latest - 1] : NULL;
	if (!sum || sum->thread != sample->thread || sum->event != sample->event ||
	    sum->weight > INT64_MAX - sample->weight) {
		*latest = (uint32_t)f->profile->samples.count + 1;
		return false;
	}
	sum->weight += sample->weight;
	sum->count++;
	return true;
}

void samples_fold(struct folder *f, const struct perf_sample *sample, uint32_t tag, int64_t time)
{
	if (is_clock(
		    &f->events.items[tag])) // Other events can fire while a thread is switched out.
		waits_note_running(f, sample->tid, time);
	if (!samples_admit(f, time))
		return;
	struct stack_result result = samples_take_stack(f, sample, time);
	int64_t weight = is_clock(&f->events.items[tag]) && f->surroundings.period
				 ? f->surroundings.period
				 : (int64_t)MIN(sample->period, INT64_MAX);
	uint32_t event = event_row(f, tag);
	uint32_t thread = samples_thread_row(f, sample, result.thread, !result.belies_process);
	struct profile_sample row = { time, weight, 1, event, thread, result.stack };
	if (!f->options.names_only || !add_to_latest(f, &row))
		vec_push(&f->profile->samples, row);
	f->stats.samples++;
}
