#include "profile/blame.h"

#include "profile/grouping.h"
#include "profile/selector.h"

#define PERIODS_PER_SAMPLE 2 // A CPU sample speaks for no more of a thread's time than this.

struct inquiry {
	struct blame *blame;
	const struct profile_sample *wait;
	uint32_t chain[BLAME_MAX_CHAIN];
	size_t length;
};

void blame_deinit(struct blame *blame)
{
	map_deinit(&blame->markers);
	map_deinit(&blame->grafts);
	map_deinit(&blame->labels);
	vec_free(&blame->frames);
}

static size_t depth_of(const struct profile *profile, uint32_t stack)
{
	size_t depth = 0;
	for (; stack; stack = profile->stacks.items[stack].parent)
		depth++;
	return depth;
}

// Where the two are too deep together, the outer frames of `top` are left out.
static uint32_t graft(struct blame *blame, uint32_t base, uint32_t marker, uint32_t top)
{
	struct profile *profile = blame->profile;
	uint64_t key = (uint64_t)base << 32 | marker;
	if (!map_get(&blame->markers, key) && depth_of(profile, base) < PROFILE_MAX_DEPTH)
		map_put(&blame->markers, key, profile_stack(profile, base, marker));
	uint32_t stack = (uint32_t)map_get(&blame->markers, key);
	if (!stack)
		return base;
	key = (uint64_t)stack << 32 | top;
	if (!map_get(&blame->grafts, key)) {
		size_t room = PROFILE_MAX_DEPTH - depth_of(profile, stack);
		for (; top && blame->frames.count < room; top = profile->stacks.items[top].parent)
			vec_push(&blame->frames, profile->stacks.items[top].frame);
		blame->steps += PROFILE_MAX_DEPTH - room + blame->frames.count;
		while (blame->frames.count)
			stack = profile_stack(profile, stack,
					      blame->frames.items[--blame->frames.count]);
		map_put(&blame->grafts, key, stack);
	}
	return (uint32_t)map_get(&blame->grafts, key);
}

// Names the blocker by a sample: its own, or with `woken` one of a wait that it ended. Returns the
// marker's frame in the high half, and the labels in the low.
static uint64_t name_blocker(struct blame *blame, uint32_t labels,
			     const struct profile_sample *sample, bool woken)
{
	static const char *const keys[][3] = { { "process", WAIT_WAKER, BLAME_PROCESS },
					       { "pid", WAIT_WAKER_PID, BLAME_PID },
					       { "tid", WAIT_WAKER_TID, BLAME_TID } };
	struct profile *profile = blame->profile;
	uint64_t key = (uint64_t)woken << 63 | (uint64_t)labels << 32 |
		       (woken ? sample->labels : sample->thread);
	if (map_get(&blame->labels, key))
		return map_get(&blame->labels, key);
	labels = wait_lasting_labels(profile, labels);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		char scratch[16];
		labels = profile_label_with(profile, labels, keys[i][2],
					    selector_sample_label(profile, sample->thread,
								  sample->labels, keys[i][woken],
								  scratch));
	}
	const char *name = profile_label_value(profile, labels, BLAME_PROCESS);
	SCOPED(mem_release)
	char *marker = mem_printf(BLAME_MARKER "%s]", name ? name : UNKNOWN_NAME);
	map_put(&blame->labels, key,
		(uint64_t)profile_named_frame(profile, marker, FRAME_MARKER) << 32 | labels);
	return map_get(&blame->labels, key);
}

// With `woken`, nothing is known of what the blocker did.
static bool charge(struct inquiry *q, const struct profile_sample *sample, bool woken,
		   int64_t start, int64_t end)
{
	if (start >= end)
		return true;
	struct profile_sample part = wait_part(q->wait, start, end);
	uint64_t name = name_blocker(q->blame, part.labels, sample, woken);
	part.labels = (uint32_t)name;
	part.stack = graft(q->blame, part.stack, (uint32_t)(name >> 32), woken ? 0 : sample->stack);
	return q->blame->take(q->blame->context, part);
}

// The waker of `woken` was in no recorded wait, so its CPU samples share the time.
static bool charge_running(struct inquiry *q, const struct profile_sample *woken,
			   const struct task *waker, int64_t start, int64_t end)
{
	const struct task_run *run = &waker->running;
	size_t first = task_run_seek(run, start), count = task_run_seek(run, end) - first;
	if (start >= end || !count)
		return charge(q, woken, true, start, end);
	int64_t period = q->blame->profile->events.items[woken->event].period;
	int64_t each = (end - start) / (int64_t)count;
	bool enough = period <= 0 || each / PERIODS_PER_SAMPLE <= period;
	each = enough ? each : period * PERIODS_PER_SAMPLE;
	q->blame->steps += count;
	for (size_t i = 0; i < count; i++, start += each) {
		each = enough && i + 1 == count ? end - start : each;
		if (!charge(q, run->items[first + i], false, start, start + each))
			return false;
	}
	return charge(q, woken, true, start, end);
}

// A thread that wakes another is no cause of that one's time in the run queue.
static bool has_waker(const struct profile *profile, const struct profile_sample *wait)
{
	const char *kind = profile_label_value(profile, wait->labels, WAIT_KIND);
	if (kind && (strcmp(kind, WAIT_RUN_QUEUE) == 0 || strcmp(kind, WAIT_THROTTLED) == 0))
		return false;
	return profile_label_value(profile, wait->labels, WAIT_WAKER) ||
	       profile_label_value(profile, wait->labels, WAIT_WAKER_TID);
}

// Rounded times can make two threads seem to wait for each other.
static bool can_follow(const struct inquiry *q, const struct profile_sample *wait)
{
	uint32_t waker = tasks_waker(q->blame->tasks, wait);
	for (size_t i = 0; i < q->length; i++)
		if (q->chain[i] == waker)
			return false;
	return q->length < BLAME_MAX_CHAIN && has_waker(q->blame->profile, wait);
}

// NOLINTNEXTLINE(misc-no-recursion): BLAME_MAX_CHAIN bounds it.
static bool follow(struct inquiry *q, const struct profile_sample *woken, int64_t start,
		   int64_t end)
{
	uint32_t id = tasks_waker(q->blame->tasks, woken);
	if (!id)
		return charge(q, woken, true, start, end);
	const struct task *waker = &q->blame->tasks->list.items[id];
	q->chain[q->length++] = id;
	size_t at = task_run_seek(&waker->waits, start);
	// Of waits with one time the longest is last, so only that one can reach `start`.
	at -= at > 0;
	bool ok = true;
	for (; ok && at < waker->waits.count && waker->waits.items[at]->time < end; at++) {
		const struct profile_sample *wait = waker->waits.items[at];
		int64_t from = MAX(wait->time, start), to = MIN(wait_end(wait), end);
		q->blame->steps++;
		if (from >= to)
			continue;
		ok = charge_running(q, woken, waker, start, from) &&
		     (can_follow(q, wait) ? follow(q, wait, from, to)
					  : charge(q, wait, false, from, to));
		start = to;
	}
	q->length--;
	return ok && charge_running(q, woken, waker, start, end);
}

bool blame_wait(struct blame *blame, const struct profile_sample *wait, int64_t start, int64_t end)
{
	struct inquiry q = { blame, wait, { blame->tasks->of_thread[wait->thread] }, 1 };
	if (has_waker(blame->profile, wait))
		return follow(&q, wait, start, end);
	struct profile_sample part = wait_part(wait, start, end);
	part.labels = wait_lasting_labels(blame->profile, part.labels);
	return blame->take(blame->context, part);
}
