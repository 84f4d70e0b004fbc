#include "profile/view.h"

#include <errno.h>

#include "profile/copier.h"
#include "profile/sample_key.h"
#include "profile/span_labels.h"

#define DROPPED UINT32_MAX

struct merge {
	struct view view;
	struct profile *profile;
	size_t sources; // How many profiles have given something.
	// With drop_times, one key for each sample.
	VEC(struct sample_key) keys;
	struct intern_index index;
};

struct variant {
	const char *span;
	uint64_t labels;
};

// One call of merge_add().
struct pass {
	struct merge *merge;
	const struct profile *from;
	struct copier copier;
	struct span_labels spans;
	// A label set and a value of `span` make a variant, whose id in the result is made once.
	struct intern_index variant_index;
	VEC(struct variant) variants;
	struct map variant_labels; // A variant, to its label set in the result.
	struct map verdicts; // A thread and a variant, to 1 + whether the selector takes them.
	uint32_t thread, labels; // What the selector is being asked about.
	const char *span;
	char scratch[16];
	bool too_costly, kept_samples;
};

struct merge *merge_create(const struct view *view)
{
	struct merge *merge = mem_zeroed(1, sizeof(*merge));
	merge->view = *view;
	merge->profile = profile_create();
	merge->profile->kind = PROFILE_MERGED;
	return merge;
}

void merge_destroy(struct merge *merge)
{
	if (!merge)
		return;
	profile_destroy(merge->profile);
	vec_free(&merge->keys);
	intern_index_deinit(&merge->index);
	free(merge);
}

static bool in_range(const struct view *view, int64_t time)
{
	return (!view->since || time >= view->since) && (!view->until || time < view->until);
}

// Cuts [*start, *end) to the view's range. False if they do not meet.
static bool cut_to_range(const struct view *view, int64_t *start, int64_t *end)
{
	if (*start >= *end)
		return in_range(view, *start);
	*start = view->since ? MAX(*start, view->since) : *start;
	*end = view->until ? MIN(*end, view->until) : *end;
	return *start < *end;
}

static const char *look_up(void *context, const char *key)
{
	struct pass *pass = context;
	if (pass->span && strcmp(key, SPAN_LABEL) == 0)
		return pass->span;
	const char *value =
		selector_sample_label(pass->from, pass->thread, pass->labels, key, pass->scratch);
	// A series has no thread, and says in its labels which process it is about.
	return value || pass->thread ? value : profile_label_value(pass->from, pass->labels, key);
}

static bool selects(struct pass *pass, uint32_t thread, uint32_t labels, bool skip_absent)
{
	if (pass->too_costly)
		return false;
	pass->thread = thread;
	pass->labels = labels;
	enum selector_verdict verdict =
		selector_test(pass->merge->view.selector, look_up, pass, skip_absent);
	pass->too_costly = verdict == SELECTOR_TOO_COSTLY;
	return verdict == SELECTOR_YES;
}

static bool selects_sample(struct pass *pass, const struct profile_sample *sample, uint32_t variant)
{
	if (!pass->merge->view.selector)
		return true;
	uint64_t key = (uint64_t)sample->thread << 32 | variant;
	uint64_t verdict = map_get(&pass->verdicts, key);
	if (!verdict) {
		pass->span = pass->variants.items[variant].span;
		verdict = 1 + selects(pass, sample->thread, sample->labels, false);
		pass->span = NULL;
		map_put(&pass->verdicts, key, verdict);
	}
	return verdict == 2;
}

static bool add_events(struct pass *pass, uint32_t *ids, struct error *err)
{
	struct profile *to = pass->merge->profile;
	const char *wanted = pass->merge->view.event;
	vec_each(event, &pass->from->events) {
		const char *name = profile_text(pass->from, event->name);
		uint32_t id = DROPPED;
		if (!wanted || strcmp(wanted, name) == 0)
			id = profile_event(to, name, profile_text(pass->from, event->unit), 0);
		if (to->events.count > PROFILE_MAX_EVENTS)
			return error_set(err, EFBIG, "more than the limit of %d events",
					 PROFILE_MAX_EVENTS);
		*ids++ = id;
	}
	return true;
}

static void add_sample(struct merge *merge, struct profile_sample sample)
{
	if (merge->view.drop_times) {
		struct sample_key key = sample_key_of(&sample);
		uint32_t at = intern_item(&merge->index, &merge->keys, key);
		if (at < merge->profile->samples.count) {
			struct profile_sample *same = &merge->profile->samples.items[at];
			if (__builtin_add_overflow(same->weight, sample.weight, &same->weight))
				same->weight = sample.weight < 0 ? INT64_MIN : INT64_MAX;
			if (__builtin_add_overflow(same->count, sample.count, &same->count))
				same->count = UINT64_MAX;
			return;
		}
	}
	vec_push(&merge->profile->samples, sample);
}

static uint32_t copy_labels(struct pass *pass, uint32_t variant)
{
	const struct variant *row = &pass->variants.items[variant];
	uint32_t labels = copier_label_set(&pass->copier, (uint32_t)row->labels);
	if (!row->span)
		return labels;
	if (!map_get(&pass->variant_labels, variant))
		map_put(&pass->variant_labels, variant,
			profile_label_with(pass->merge->profile, labels, SPAN_LABEL, row->span));
	return (uint32_t)map_get(&pass->variant_labels, variant);
}

static void add_samples(struct pass *pass, const uint32_t *events)
{
	struct variant last = { .labels = UINT64_MAX };
	uint32_t variant = 0;
	vec_each(sample, &pass->from->samples) {
		struct profile_sample copy = *sample;
		copy.event = events[sample->event];
		if (copy.event == DROPPED || !in_range(&pass->merge->view, sample->time))
			continue;
		struct variant own = { span_labels_find(&pass->spans, sample), sample->labels };
		if (own.span != last.span || own.labels != last.labels) {
			last = own;
			variant = intern_item(&pass->variant_index, &pass->variants, own);
		}
		if (!selects_sample(pass, sample, variant))
			continue;
		// Only a profile that gives samples has a say in the period.
		int64_t period = pass->from->events.items[sample->event].period;
		int64_t *merged = &pass->merge->profile->events.items[copy.event].period;
		if (period > 0 && (!*merged || period < *merged))
			*merged = period;
		copy.thread = copier_thread(&pass->copier, sample->thread);
		copy.stack = copier_stack(&pass->copier, sample->stack);
		copy.labels = copy_labels(pass, variant);
		add_sample(pass->merge, copy);
		pass->kept_samples = true;
	}
}

// A host's GPU has no "process" label, yet belongs beside that process's samples. So where samples
// were kept, terms about labels that a series lacks do not count against it.
static void add_series(struct pass *pass)
{
	const struct profile *from = pass->from;
	vec_each(series, &from->series) {
		if (!selects(pass, 0, series->labels, pass->kept_samples))
			continue;
		struct profile_series *copy = NULL;
		vec_each(point, &series->points) {
			if (!in_range(&pass->merge->view, point->time))
				continue;
			if (!copy)
				copy = profile_series(
					pass->merge->profile, profile_text(from, series->name),
					profile_text(from, series->unit),
					copier_inherited_labels(&pass->copier, series->labels),
					series->cumulative);
			vec_push(&copy->points, *point);
		}
	}
}

static void add_spans(struct pass *pass, const profile_span_list *from, profile_span_list *to)
{
	vec_each(span, from) {
		struct profile_span copy = *span;
		if (!cut_to_range(&pass->merge->view, &copy.start, &copy.end) ||
		    !selects(pass, 0, span->labels, true))
			continue;
		copy.name = copier_string(&pass->copier, span->name);
		copy.labels = copier_inherited_labels(&pass->copier, span->labels);
		vec_push(to, copy);
	}
}

// The labels of `kept`, in the result, that `set` of the source has too.
static uint32_t common_labels(struct pass *pass, uint32_t kept, uint32_t set)
{
	if (!pass->merge->sources)
		return copier_label_set(&pass->copier, set);
	struct profile *to = pass->merge->profile;
	struct profile_label common[PROFILE_MAX_LABELS];
	size_t count, used = 0;
	const struct profile_label *labels = profile_labels(to, kept, &count);
	for (size_t i = 0; i < count; i++) {
		const char *value =
			profile_label_value(pass->from, set, profile_text(to, labels[i].key));
		if (value && strcmp(value, profile_text(to, labels[i].value)) == 0)
			common[used++] = labels[i];
	}
	return profile_label_set(to, common, used);
}

static void add_description(struct pass *pass)
{
	const struct profile *from = pass->from;
	struct profile *to = pass->merge->profile;
	int64_t start = from->start, end = from->end;
	bool meets = cut_to_range(&pass->merge->view, &start, &end);
	if (!pass->kept_samples && (!meets || !selects(pass, 0, 0, true)))
		return;
	if (meets && end) {
		to->start = to->end ? MIN(to->start, start) : start;
		to->end = MAX(to->end, end);
	}
	to->labels = common_labels(pass, to->labels, from->labels);
	to->attributes = common_labels(pass, to->attributes, from->attributes);
	to->name = pass->merge->sources ? 0 : copier_string(&pass->copier, from->name);
	to->reason = pass->merge->sources ? 0 : copier_string(&pass->copier, from->reason);
	vec_each(loss, &from->losses)
		profile_add_loss(to, profile_text(from, loss->name), loss->count);
	vec_each(notice, &from->notices)
		profile_add_notice(to, profile_text(from, *notice));
	if (from->spans.count > SPAN_LABELS_MAX && from->kind != PROFILE_MERGED)
		profile_add_notice(
			to, "a snapshot has too many spans, so the label `span` is incomplete");
	pass->merge->sources++;
}

bool merge_add(struct merge *merge, const struct profile *from, struct error *err)
{
	// A profile without times is in no range.
	if (!from->end && (merge->view.since || merge->view.until))
		return true;
	struct pass pass = { merge, from, copier_over(from, merge->profile, merge->view.no_inline),
			     span_labels_over(from) };
	SCOPED(mem_release) uint32_t *events = mem_zeroed(from->events.count + 1, sizeof(*events));
	bool ok = add_events(&pass, events, err);
	if (ok) {
		add_samples(&pass, events);
		if (!merge->view.drop_series)
			add_series(&pass);
		add_spans(&pass, &from->spans, &merge->profile->spans);
		add_spans(&pass, &from->gaps, &merge->profile->gaps);
		add_description(&pass);
	}
	copier_deinit(&pass.copier);
	span_labels_deinit(&pass.spans);
	intern_index_deinit(&pass.variant_index);
	vec_free(&pass.variants);
	map_deinit(&pass.variant_labels);
	map_deinit(&pass.verdicts);
	if (pass.too_costly)
		return error_set(err, EINVAL,
				 "selector: a regular expression takes more than %d steps on one "
				 "value; simplify it",
				 SELECTOR_MAX_STEPS);
	return ok;
}

const struct profile *merge_peek(const struct merge *merge)
{
	return merge->profile;
}

static int compare_points(const void *a, const void *b)
{
	const struct profile_point *x = a, *y = b;
	return COMPARE(x->time, y->time);
}

struct profile *merge_finish(struct merge *merge)
{
	struct profile *profile = merge->profile;
	vec_each(sample, &profile->samples)
		if (merge->view.drop_times || !sample->time)
			sample->time = profile->start;
	vec_each(series, &profile->series)
		vec_sort(&series->points, compare_points);
	merge->profile = NULL;
	merge_destroy(merge);
	return profile;
}
