#include "agent/export/shape.h"

#include "base/log.h"
#include "profile/copier.h"
#include "profile/measure.h"
#include "profile/sample_key.h"

// Each value of these would start a series that soon ends, or says what another label has said.
static const char *const many_valued[] = {
	"pid",	  "tid",      "thread",	      "pod_uid",      "container_id",
	"cgroup", WAIT_WAKER, WAIT_WAKER_PID, WAIT_WAKER_TID,
};

struct shaper {
	const struct profile *from;
	struct profile *to;
	const struct backend *backend;
	bool as_series;
	struct copier copier;
	struct map owners; // A thread and a label set of `from`, to one more than those of `to`.
	VEC(struct profile_label) labels; // The set being made.
};

static struct shaper shaper_over(const struct profile *from, const struct backend *backend,
				 bool as_series)
{
	struct profile *to = profile_create();
	to->start = from->start;
	to->end = from->end;
	return (struct shaper){ from, to, backend, as_series, copier_over(from, to, false) };
}

static void shaper_deinit(struct shaper *s) // Leaves `to`.
{
	copier_deinit(&s->copier);
	map_deinit(&s->owners);
	vec_free(&s->labels);
}

static bool is_among(const char *const *keys, size_t count, const char *key)
{
	for (size_t i = 0; i < count; i++)
		if (strcmp(keys[i], key) == 0)
			return true;
	return false;
}

static bool keeps(const struct shaper *s, const char *key)
{
	const text_list *dropped = &s->backend->dropped_labels, *kept = &s->backend->kept_labels;
	if (is_among(dropped->items, dropped->count, key) || wait_label_is_of_piece(key))
		return false;
	return !s->as_series || !is_among(many_valued, ARRAY_SIZE(many_valued), key) ||
	       is_among(kept->items, kept->count, key);
}

static void add_label(struct shaper *s, const char *key, const char *value, size_t size)
{
	if (size && keeps(s, key))
		vec_push(&s->labels,
			 (struct profile_label){ profile_string(s->to, key),
						 profile_string_sized(s->to, value, size) });
}

static void add_text(struct shaper *s, const char *key, uint32_t string)
{
	const char *text = profile_text(s->from, string);
	add_label(s, key, text, strlen(text));
}

static void add_id(struct shaper *s, const char *key, int32_t id)
{
	char text[16];
	if (id)
		add_label(s, key, text, (size_t)snprintf(text, sizeof(text), "%d", id));
}

static void add_set(struct shaper *s, uint32_t set)
{
	size_t count;
	const struct profile_label *labels = profile_labels(s->from, set, &count);
	for (size_t i = 0; i < count; i++)
		add_text(s, profile_text(s->from, labels[i].key), labels[i].value);
}

static uint32_t take_set(struct shaper *s)
{
	uint32_t set = profile_label_set(s->to, s->labels.items, s->labels.count);
	s->labels.count = 0;
	return set;
}

static uint32_t take_series(struct shaper *s)
{
	uint32_t process =
		profile_process(s->to, (struct profile_process){ .labels = take_set(s) });
	return profile_thread(s->to, (struct profile_thread){ .process = process });
}

// Returns a thread of `to` in the high half, and a label set in the low.
static uint64_t make_owner(struct shaper *s, const struct profile_sample *sample)
{
	const struct profile_thread *thread = &s->from->threads.items[sample->thread];
	const struct profile_process *process = &s->from->processes.items[thread->process];
	add_set(s, s->from->labels);
	add_set(s, process->labels);
	if (s->as_series) {
		// The kernel has a kworker/7:2-events for each CPU and task.
		const char *name = profile_text(s->from, process->name);
		const char *service = profile_label_value(s->from, process->labels, "service");
		bool kernel = service && strcmp(service, "kernel") == 0;
		add_label(s, "process", name, strcspn(name, kernel ? "/" : ""));
		add_text(s, "thread", thread->name);
		add_id(s, "pid", process->pid);
		add_id(s, "tid", thread->tid);
		add_set(s, sample->labels);
		return (uint64_t)take_series(s) << 32;
	}
	struct profile_process owner = {
		.pid = keeps(s, "pid") ? process->pid : 0,
		.name = keeps(s, "process") ? copier_string(&s->copier, process->name) : 0,
		.labels = take_set(s),
	};
	struct profile_thread row = {
		.process = profile_process(s->to, owner),
		.tid = keeps(s, "tid") ? thread->tid : 0,
		.name = keeps(s, "thread") ? copier_string(&s->copier, thread->name) : 0,
	};
	add_set(s, sample->labels);
	return (uint64_t)profile_thread(s->to, row) << 32 | take_set(s);
}

static void copy_sample(struct shaper *s, struct profile_sample sample)
{
	uint64_t key = (uint64_t)sample.thread << 32 | sample.labels;
	if (!map_get(&s->owners, key))
		map_put(&s->owners, key, 1 + make_owner(s, &sample));
	uint64_t owner = map_get(&s->owners, key) - 1;
	sample.time = s->to->start;
	sample.thread = (uint32_t)(owner >> 32);
	sample.labels = (uint32_t)owner;
	sample.stack = copier_stack(&s->copier, sample.stack);
	vec_push(&s->to->samples, sample);
}

static uint32_t named_frame(struct profile *profile, uint32_t id, struct buf *text)
{
	struct profile_frame frame = profile->frames.items[id];
	if (!profile->functions.items[frame.function].name) {
		text->size = 0;
		profile_append_frame_name(profile, id, text);
		struct profile_function function = { profile_string(profile, buf_text(text)) };
		frame.function = profile_function(profile, function);
	}
	frame.address = frame.entry_distance = 0;
	frame.flags &= FRAME_INLINED;
	return profile_frame(profile, frame);
}

static void keep_only_names(struct profile *profile)
{
	size_t count = profile->stacks.count;
	SCOPED(mem_release) uint32_t *stacks = mem_zeroed(count, sizeof(*stacks));
	SCOPED(mem_release) uint32_t *frames = mem_zeroed(profile->frames.count, sizeof(*frames));
	SCOPED(buf_deinit) struct buf text = { 0 };
	for (size_t id = 1; id < count; id++) {
		struct profile_stack row = profile->stacks.items[id];
		if (!frames[row.frame])
			frames[row.frame] = named_frame(profile, row.frame, &text);
		stacks[id] = profile_stack(profile, stacks[row.parent], frames[row.frame]);
	}
	vec_each(sample, &profile->samples)
		sample->stack = stacks[sample->stack];
}

struct standing {
	uint32_t thread;
	double weight;
};

static int compare_standings(const void *a, const void *b)
{
	const struct standing *x = a, *y = b;
	return x->weight != y->weight ? COMPARE(y->weight, x->weight)
				      : COMPARE(x->thread, y->thread);
}

// Joins the lightest of one event's series into `others`.
static void limit_series(struct profile *profile, uint32_t event, uint32_t others)
{
	size_t count = profile->threads.count;
	SCOPED(mem_release) struct standing *table = mem_zeroed(count, sizeof(*table));
	SCOPED(mem_release) bool *kept = mem_zeroed(count, sizeof(*kept));
	vec_each(sample, &profile->samples) {
		table[sample->thread].thread = sample->thread;
		table[sample->thread].weight += sample->event == event ? (double)sample->weight : 0;
	}
	qsort(table, count, sizeof(*table), compare_standings);
	if (table[SHAPE_MAX_SERIES].weight <= 0)
		return;
	for (size_t i = 0; i < SHAPE_MAX_SERIES; i++)
		kept[table[i].thread] = true;
	vec_each(sample, &profile->samples)
		if (sample->event == event && !kept[sample->thread])
			sample->thread = others;
	log_every(HOUR, LOG_LEVEL_WARNING,
		  "a snapshot has more than %d sets of labels; the lightest are uploaded as %s",
		  SHAPE_MAX_SERIES, SHAPE_OTHERS);
}

static int compare_samples(const void *a, const void *b, void *context)
{
	const struct profile_thread *threads = ((const struct profile *)context)->threads.items;
	const struct profile_sample *x = a, *y = b;
	uint32_t left[] = { threads[x->thread].process, x->event, x->stack, x->thread, x->labels };
	uint32_t right[] = { threads[y->thread].process, y->event, y->stack, y->thread, y->labels };
	size_t at = 0;
	while (at + 1 < ARRAY_SIZE(left) && left[at] == right[at])
		at++;
	return COMPARE(left[at], right[at]);
}

static void add_up(struct profile *profile)
{
	struct profile_sample *samples = profile->samples.items;
	if (!profile->samples.count)
		return;
	qsort_r(samples, profile->samples.count, sizeof(*samples), compare_samples, profile);
	size_t last = 0;
	for (size_t i = 1; i < profile->samples.count; i++) {
		if (compare_samples(&samples[last], &samples[i], profile) == 0)
			sample_add(&samples[last], &samples[i]);
		else
			samples[++last] = samples[i];
	}
	profile->samples.count = last + 1;
}

// Backends multiply counts by the period, which would swell a burst, or many short waits.
static void scale_counts(struct profile *profile, uint32_t event)
{
	long double carry = 0, period = (long double)profile->events.items[event].period;
	if (period <= 1)
		return;
	vec_each(sample, &profile->samples)
		if (sample->event == event && sample->weight > 0)
			sample->count = (uint64_t)measure_round(sample->weight / period, &carry);
}

static void copy_events(struct copier *copier)
{
	vec_each(event, &copier->from->events)
		vec_push(&copier->to->events,
			 (struct profile_event){ copier_string(copier, event->name),
						 copier_string(copier, event->unit),
						 event->period });
}

struct profile *shape_samples(const struct profile *from, const struct backend *backend,
			      unsigned flags)
{
	SCOPED(shaper_deinit) struct shaper s = shaper_over(from, backend, flags & SHAPE_SERIES);
	copy_events(&s.copier);
	vec_each(sample, &from->samples)
		copy_sample(&s, *sample);
	if (flags & SHAPE_ONLY_NAMES)
		keep_only_names(s.to);
	if (s.as_series && s.to->threads.count > SHAPE_MAX_SERIES) {
		add_set(&s, from->labels);
		add_label(&s, "service", SHAPE_OTHERS, strlen(SHAPE_OTHERS));
		add_label(&s, "process", SHAPE_OTHERS, strlen(SHAPE_OTHERS));
		uint32_t others = take_series(&s);
		for (uint32_t event = 0; event < from->events.count; event++)
			limit_series(s.to, event, others);
	}
	add_up(s.to);
	for (uint32_t event = 0; event < from->events.count; event++)
		scale_counts(s.to, event);
	return s.to;
}

struct profile *shape_part(const struct profile *shaped, const struct splitter *part)
{
	struct profile *to = profile_create();
	to->start = shaped->start + part->number * MILLISECOND;
	to->end = MAX(shaped->end, to->start + MILLISECOND);
	SCOPED(copier_deinit) struct copier copier = copier_over(shaped, to, false);
	copy_events(&copier);
	for (size_t i = part->first; i < part->first + part->count; i++) {
		struct profile_sample sample = shaped->samples.items[i];
		sample.time = to->start;
		sample.thread = copier_thread(&copier, sample.thread);
		sample.stack = copier_stack(&copier, sample.stack);
		sample.labels = copier_label_set(&copier, sample.labels);
		vec_push(&to->samples, sample);
	}
	return to;
}

struct profile *shape_readings(const struct profile *from, const struct backend *backend,
			       const struct splitter *part)
{
	SCOPED(shaper_deinit) struct shaper s = shaper_over(from, backend, false);
	add_set(&s, from->labels);
	s.to->labels = take_set(&s);
	size_t before = 0;
	vec_each(series, &from->series) {
		size_t first = MAX(part->first, before);
		size_t end = MIN(part->first + part->count, before + series->points.count);
		if (first < end) {
			add_set(&s, series->labels);
			struct profile_series *copy = profile_series(
				s.to, profile_text(from, series->name),
				profile_text(from, series->unit), take_set(&s), series->cumulative);
			for (size_t i = first; i < end; i++)
				vec_push(&copy->points, series->points.items[i - before]);
		}
		before += series->points.count;
	}
	return s.to;
}
