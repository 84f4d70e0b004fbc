#include "profile/tasks.h"

#include "profile/measure.h"
#include "profile/selector.h"

// What these start are separate jobs.
static const char *const launchers[] = {
	"sh",	"ash",		"bash",	  "dash",   "zsh",	    "ksh",
	"fish", "csh",		"tcsh",	  "sshd",   "login",	    "su",
	"sudo", "sshd-session", "screen", "SCREEN", "tmux: server", "systemd",
	"init", "kthreadd",	"cron",	  "crond",  "perfsnap",
};

struct family {
	uint32_t host, name;
	int32_t parent_pid, own_pid; // The second only where the first is not known.
	const char *cgroup;
};

static uint64_t key_of(uint32_t host, int32_t id)
{
	return (uint64_t)host << 32 | (uint32_t)id;
}

static const struct profile_process *row_of(const struct tasks *tasks, uint32_t process)
{
	return &tasks->profile->processes.items[tasks->processes.items[process].row];
}

static const char *cgroup_of(const struct tasks *tasks, uint32_t process)
{
	return profile_label_value(tasks->profile, row_of(tasks, process)->labels, "cgroup");
}

static uint32_t add_task(struct tasks *tasks, struct map *hosts, struct map *by_pid,
			 uint32_t thread)
{
	const struct profile *profile = tasks->profile;
	const struct profile_thread *row = &profile->threads.items[thread];
	uintptr_t name =
		(uintptr_t)selector_sample_label(profile, thread, 0, "host", (char[16]){ 0 });
	if (!map_get(hosts, name))
		map_put(hosts, name, hosts->count + 1);
	uint32_t host = (uint32_t)map_get(hosts, name);
	uint64_t pid = key_of(host, profile->processes.items[row->process].pid);
	if (!map_get(by_pid, pid)) {
		map_put(by_pid, pid, tasks->processes.count);
		vec_push(&tasks->processes, (struct task_process){ row->process, INT64_MIN, host });
	}
	uint64_t tid = key_of(host, row->tid);
	if (!map_get(&tasks->by_tid, tid)) {
		map_put(&tasks->by_tid, tid, tasks->list.count);
		vec_push(&tasks->list, (struct task){ (uint32_t)map_get(by_pid, pid) });
	}
	return (uint32_t)map_get(&tasks->by_tid, tid);
}

static void find_families(struct tasks *tasks, const struct map *by_pid)
{
	VEC(struct family) families = { 0 };
	SCOPED(intern_index_deinit) struct intern_index index = { 0 };
	for (uint32_t i = 1; i < tasks->processes.count; i++) {
		struct task_process *process = &tasks->processes.items[i];
		const struct profile_process *row = row_of(tasks, i);
		struct family family = { process->host, row->name, row->parent_pid,
					 row->parent_pid ? 0 : row->pid, cgroup_of(tasks, i) };
		process->family = intern_item(&index, &families, family);
		if (row->parent_pid)
			process->parent =
				(uint32_t)map_get(by_pid, key_of(process->host, row->parent_pid));
	}
	tasks->families = families.count;
	vec_free(&families);
}

static bool shares_job_with_parent(const struct tasks *tasks, uint32_t process)
{
	uint32_t parent = tasks->processes.items[process].parent;
	if (!parent || row_of(tasks, parent)->pid == 1 ||
	    cgroup_of(tasks, parent) != cgroup_of(tasks, process))
		return false;
	const char *name = profile_text(tasks->profile, row_of(tasks, parent)->name);
	for (size_t i = 0; i < ARRAY_SIZE(launchers); i++)
		if (strcmp(name, launchers[i]) == 0)
			return false;
	return true;
}

static void find_jobs(struct tasks *tasks)
{
	struct task_process *processes = tasks->processes.items;
	for (uint32_t i = 1; i < tasks->processes.count; i++) {
		uint32_t head = i;
		for (int n = 1; n < TASKS_MAX_GENERATIONS && shares_job_with_parent(tasks, head);
		     n++)
			head = processes[head].parent;
		processes[i].job = processes[head].family;
	}
}

static int compare_times(const void *left, const void *right)
{
	const struct profile_sample *a = *(const struct profile_sample *const *)left;
	const struct profile_sample *b = *(const struct profile_sample *const *)right;
	return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->weight, b->weight);
}

static struct task_run *run_of(struct tasks *tasks, const struct profile_sample *sample)
{
	struct task *task = &tasks->list.items[tasks->of_thread[sample->thread]];
	if (sample->event == tasks->waits_event)
		return &task->waits;
	return sample->event == tasks->cpu_event ? &task->running : &task->others;
}

static void fill_runs(struct tasks *tasks)
{
	const struct profile_sample **next = tasks->sorted;
	vec_each(task, &tasks->list) {
		struct task_run *runs[] = { &task->waits, &task->running, &task->others };
		for (size_t i = 0; i < ARRAY_SIZE(runs); i++) {
			runs[i]->items = next;
			next += runs[i]->count;
			runs[i]->count = 0;
		}
	}
	vec_each(sample, &tasks->profile->samples) {
		struct task_run *run = run_of(tasks, sample);
		run->items[run->count++] = sample;
	}
	vec_each(task, &tasks->list) {
		qsort(task->waits.items, task->waits.count, sizeof(*next), compare_times);
		qsort(task->running.items, task->running.count, sizeof(*next), compare_times);
	}
}

static uint32_t find_cpu_event(const struct profile *profile)
{
	struct measure measure;
	measure_init(&measure, profile,
		     &(struct output_options){ .usual_event = OUTPUT_ON_AND_OFF_CPU },
		     &(struct error){ 0 });
	for (uint32_t i = 0; i < profile->events.count; i++)
		if (measure.shown[i] && measure_is_cpu_time(profile, i))
			return i;
	return WAIT_NO_EVENT;
}

void tasks_init(struct tasks *tasks, const struct profile *profile)
{
	*tasks = (struct tasks){ profile, .waits_event = wait_event(profile),
				 .cpu_event = find_cpu_event(profile) };
	tasks->of_thread = mem_zeroed(profile->threads.count, sizeof(*tasks->of_thread));
	tasks->sorted = mem_zeroed(profile->samples.count + 1, sizeof(*tasks->sorted));
	vec_push(&tasks->list, (struct task){ 0 });
	vec_push(&tasks->processes, (struct task_process){ 0 });
	SCOPED(map_deinit) struct map hosts = { 0 };
	SCOPED(map_deinit) struct map by_pid = { 0 };
	vec_each(sample, &profile->samples) {
		uint32_t *task = &tasks->of_thread[sample->thread];
		if (!*task)
			*task = add_task(tasks, &hosts, &by_pid, sample->thread);
		run_of(tasks, sample)->count++;
		struct task_process *process =
			&tasks->processes.items[tasks->list.items[*task].process];
		if (sample->time > process->latest) {
			process->latest = sample->time;
			process->row = profile->threads.items[sample->thread].process;
		}
	}
	fill_runs(tasks);
	find_families(tasks, &by_pid);
	find_jobs(tasks);
}

void tasks_deinit(struct tasks *tasks)
{
	vec_free(&tasks->list);
	vec_free(&tasks->processes);
	free(tasks->of_thread);
	map_deinit(&tasks->by_tid);
	free(tasks->sorted);
}

uint32_t tasks_waker(const struct tasks *tasks, const struct profile_sample *wait)
{
	const char *text = profile_label_value(tasks->profile, wait->labels, WAIT_WAKER_TID);
	int32_t tid = text ? (int32_t)strtol(text, NULL, 10) : 0;
	uint32_t own = tasks->of_thread[wait->thread];
	uint32_t host = tasks->processes.items[tasks->list.items[own].process].host;
	uint32_t waker = tid ? (uint32_t)map_get(&tasks->by_tid, key_of(host, tid)) : 0;
	return waker == own ? 0 : waker;
}

size_t task_run_seek(const struct task_run *run, int64_t time)
{
	size_t low = 0, high = run->count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (run->items[middle]->time < time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}
