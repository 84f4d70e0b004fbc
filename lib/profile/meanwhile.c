#include "profile/meanwhile.h"

#include <errno.h>

#include "profile/blame.h"
#include "profile/sample_key.h"
#include "profile/waiters.h"

#define CHECK_SIZE_EVERY 4096

// While it lasts, some thread is in a wait that matched.
struct window {
	int64_t start, end;
	uint64_t scale; // How many like it that it stands for, since short waits are sampled.
};

struct edge {
	int64_t time;
	uint64_t count;
	bool opens;
};

struct work {
	struct profile *profile;
	const struct view *view;
	struct tasks tasks;
	struct blame blame;
	wait_list *by_job, *by_waker; // The waits that matched.
	VEC(struct edge) edges;
	VEC(struct window) windows; // Of the task at hand, in order.
	uint64_t scale;
	VEC(struct profile_sample) samples;
	VEC(struct sample_key) keys; // With drop_times, one for each sample.
	struct intern_index index;
	size_t bytes_before, taken;
};

static void work_deinit(struct work *w)
{
	for (size_t i = 0; w->by_job && i < w->tasks.families; i++)
		vec_free(&w->by_job[i]);
	for (size_t i = 0; w->by_waker && i < w->tasks.list.count; i++)
		vec_free(&w->by_waker[i]);
	free(w->by_job);
	free(w->by_waker);
	tasks_deinit(&w->tasks);
	blame_deinit(&w->blame);
	vec_free(&w->edges);
	vec_free(&w->windows);
	vec_free(&w->samples);
	vec_free(&w->keys);
	intern_index_deinit(&w->index);
}

static bool take(void *context, struct profile_sample sample)
{
	struct work *w = context;
	if (__builtin_mul_overflow(sample.weight, w->scale, &sample.weight))
		sample.weight = INT64_MAX;
	if (__builtin_mul_overflow(sample.count, w->scale, &sample.count))
		sample.count = UINT64_MAX;
	struct sample_key key = sample_key_of(&sample);
	size_t at = w->view->drop_times ? intern_item(&w->index, &w->keys, key) : w->samples.count;
	if (at < w->samples.count)
		sample_add(&w->samples.items[at], &sample);
	else
		vec_push(&w->samples, sample);
	if (++w->blame.steps > MEANWHILE_MAX_STEPS)
		return false;
	return ++w->taken % CHECK_SIZE_EVERY || profile_bytes(w->profile) +
								w->samples.count * sizeof(sample) +
								vec_bytes(&w->keys) <=
							w->bytes_before + MEANWHILE_MAX_BYTES;
}

static void add_edges(struct work *w, const wait_list *waits, uint32_t task)
{
	w->blame.steps += waits->count;
	vec_each(at, waits) {
		const struct profile_sample *wait = *at;
		if (w->tasks.of_thread[wait->thread] == task)
			continue;
		vec_push(&w->edges, (struct edge){ wait->time, wait->count, true });
		vec_push(&w->edges, (struct edge){ wait_end(wait), wait->count, false });
	}
}

static int compare_edges(const void *left, const void *right)
{
	const struct edge *a = left, *b = right;
	return COMPARE(a->time, b->time);
}

static void add_window(struct work *w, struct window window)
{
	struct window *last = w->windows.count ? &w->windows.items[w->windows.count - 1] : NULL;
	if (last && last->end == window.start && last->scale == window.scale)
		last->end = window.end;
	else
		vec_push(&w->windows, window);
}

// The times at which another thread of one of its jobs waited, or any thread waited for it.
static void find_windows(struct work *w, uint32_t task)
{
	w->edges.count = w->windows.count = 0;
	uint32_t process = w->tasks.list.items[task].process;
	for (int n = 0; process && n < TASKS_MAX_GENERATIONS; n++) {
		add_edges(w, &w->by_job[w->tasks.processes.items[process].family], task);
		process = w->tasks.processes.items[process].parent;
	}
	add_edges(w, &w->by_waker[task], task);
	vec_sort(&w->edges, compare_edges);
	w->blame.steps += 4 * w->edges.count;
	// Where any of the open waits is sure to be recorded, the window is too.
	uint64_t open = 0, sure = 0, counts = 0;
	for (size_t i = 0; i + 1 < w->edges.count; i++) {
		const struct edge *edge = &w->edges.items[i];
		uint64_t step = edge->opens ? 1 : UINT64_MAX;
		open += step;
		sure += step * (edge->count == 1);
		counts += step * edge->count;
		if (open && edge->time < edge[1].time)
			add_window(w, (struct window){ edge->time, edge[1].time,
						       sure ? 1 : MAX(counts / open, 1) });
	}
}

// The position of the first window that ends after `time`.
static size_t seek_window(const struct work *w, int64_t time)
{
	size_t low = 0, high = w->windows.count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (w->windows.items[middle].end <= time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool add_wait(struct work *w, const struct profile_sample *wait)
{
	int64_t end = wait_end(wait);
	for (size_t at = seek_window(w, wait->time); at < w->windows.count; at++) {
		struct window window = w->windows.items[at];
		if (window.start >= end || wait->time >= end)
			break;
		w->scale = window.scale;
		if (!blame_wait(&w->blame, wait, MAX(wait->time, window.start),
				MIN(end, window.end)))
			return false;
	}
	return true;
}

// A sample was taken somewhere in its millisecond. Left at the start, it would fall in every short
// wait of that millisecond.
static bool add_other(struct work *w, const struct profile_sample *sample)
{
	int64_t time;
	if (__builtin_add_overflow(sample->time, hash_u64((uint64_t)sample->time) % WAIT_ROUNDING,
				   &time))
		return true;
	size_t at = seek_window(w, time);
	if (at == w->windows.count || w->windows.items[at].start > time)
		return true;
	w->scale = w->windows.items[at].scale;
	return take(w, *sample);
}

static bool add_task(struct work *w, uint32_t id)
{
	const struct task *task = &w->tasks.list.items[id];
	find_windows(w, id);
	bool ok = w->blame.steps <= MEANWHILE_MAX_STEPS;
	for (size_t i = 0; ok && w->windows.count && i < task->waits.count; i++)
		ok = add_wait(w, task->waits.items[i]);
	for (size_t i = 0; ok && w->windows.count && i < task->running.count; i++)
		ok = add_other(w, task->running.items[i]);
	for (size_t i = 0; ok && w->windows.count && i < task->others.count; i++)
		ok = add_other(w, task->others.items[i]);
	return ok;
}

static void file_waits(struct work *w, const wait_list *waits)
{
	w->by_job = mem_zeroed(w->tasks.families + 1, sizeof(*w->by_job));
	w->by_waker = mem_zeroed(w->tasks.list.count, sizeof(*w->by_waker));
	vec_each(wait, waits) {
		const struct task *task = &w->tasks.list.items[w->tasks.of_thread[(*wait)->thread]];
		vec_push(&w->by_job[w->tasks.processes.items[task->process].job], *wait);
		vec_push(&w->by_waker[tasks_waker(&w->tasks, *wait)], *wait);
	}
}

bool meanwhile_apply(struct profile *profile, const struct view *view, struct error *err)
{
	wait_list waits = { 0 };
	if (!waiters_find(profile, view, &waits, err))
		return false;
	SCOPED(work_deinit)
	struct work w = { profile, view, .bytes_before = profile_bytes(profile) };
	tasks_init(&w.tasks, profile);
	w.blame = (struct blame){ profile, &w.tasks, take, &w };
	file_waits(&w, &waits);
	vec_free(&waits);
	for (uint32_t task = 1; task < w.tasks.list.count; task++)
		if (!add_task(&w, task))
			return error_set(err, EFBIG,
					 "too many waits overlap those in \"%.64s\"; set a minimum "
					 "wait, a shorter range or a narrower selector",
					 view->while_waiting_in);
	profile->samples.count = 0;
	vec_each(sample, &w.samples)
		vec_push(&profile->samples, *sample);
	waiters_tell_cause(profile);
	return true;
}
