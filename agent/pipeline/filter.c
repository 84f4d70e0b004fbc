#include "agent/pipeline/filter.h"

#include <errno.h>

#include "agent/pipeline/wakers.h"
#include "base/text.h"
#include "profile/recount.h"
#include "profile/view.h"

typedef VEC(struct selector *) selector_list;

struct filter {
	selector_list include, exclude;
	struct label_texts keys;
};

enum answer { NO = 1, YES, UNKNOWN }; // None is 0, so that a map can hold them.

// A thread's samples, or with thread 0, a series.
struct subject {
	const struct filter *filter;
	const struct profile *profile;
	uint32_t thread, labels, unknown;
	bool lacked_label;
	char scratch[16];
};

static const char *const sample_labels[] = { "process", "pid", "thread", "tid", "cgroup" };

bool filter_is_sample_label(const char *key, size_t length)
{
	for (size_t i = 0; i < ARRAY_SIZE(sample_labels); i++)
		if (strlen(sample_labels[i]) == length &&
		    memcmp(sample_labels[i], key, length) == 0)
			return true;
	return false;
}

// 0 unless the labeller gives it.
static uint32_t bit_of(const struct filter *filter, const char *key)
{
	for (size_t i = 0; i < LABEL_COUNT; i++)
		if (filter->keys.of[i] && strcmp(filter->keys.of[i], key) == 0)
			return LABEL_BIT(i);
	return 0;
}

static bool check_key(const struct filter *filter, const char *key, const text_list *labels,
		      struct error *err)
{
	size_t length = strlen(key);
	if (filter_is_sample_label(key, length) || strcmp(key, "host") == 0 || bit_of(filter, key))
		return true;
	vec_each(label, labels)
		if (text_starts_with(*label, key) && (*label)[length] == '=')
			return true;
	SCOPED(buf_deinit) struct buf known = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(sample_labels); i++)
		buf_printf(&known, "%s, ", sample_labels[i]);
	for (size_t i = 0; i < LABEL_COUNT; i++)
		if (filter->keys.of[i])
			buf_printf(&known, "%s, ", filter->keys.of[i]);
	return error_set(err, EINVAL,
			 "samples have no label \"%.64s\", only %shost and those of --label", key,
			 buf_text(&known));
}

static bool add_rules(const struct filter *filter, selector_list *rules, const text_list *texts,
		      const text_list *labels, const char *flag, struct error *err)
{
	if (texts->count > FILTER_MAX_RULES)
		return error_set(err, E2BIG, "%s: more than the limit of %d rules", flag,
				 FILTER_MAX_RULES);
	vec_each(text, texts) {
		if (!(*text)[strspn(*text, "{} \t")])
			return error_set(err, EINVAL, "%s: the selector is empty", flag);
		struct selector *rule = selector_create(*text, err);
		if (!rule)
			return error_wrap(err, "%s", flag);
		vec_push(rules, rule);
		const char *key;
		for (size_t i = 0; (key = selector_key(rule, i)); i++)
			if (!check_key(filter, key, labels, err))
				return error_wrap(err, "%s", flag);
	}
	return true;
}

struct filter *filter_create(const text_list *include, const text_list *exclude,
			     const text_list *labels, const struct label_texts *keys,
			     struct error *err)
{
	struct filter *filter = mem_zeroed(1, sizeof(*filter));
	if (keys)
		filter->keys = *keys;
	if (add_rules(filter, &filter->include, include, labels, "--include", err) &&
	    add_rules(filter, &filter->exclude, exclude, labels, "--exclude", err))
		return filter;
	filter_destroy(filter);
	return NULL;
}

static void free_rules(selector_list *rules)
{
	vec_each(rule, rules)
		selector_destroy(*rule);
	vec_free(rules);
}

void filter_destroy(struct filter *filter)
{
	if (!filter)
		return;
	free_rules(&filter->include);
	free_rules(&filter->exclude);
	free(filter);
}

static const char *look_up(void *context, const char *key)
{
	struct subject *s = context;
	const char *value = s->thread ? NULL : profile_label_value(s->profile, s->labels, key);
	if (!value)
		value = selector_sample_label(s->profile, s->thread, s->labels, key, s->scratch);
	uint32_t bit = bit_of(s->filter, key);
	if (bit && !(s->unknown & bit)) // Then one that is absent is known not to apply.
		return value ? value : "";
	// That is what folding calls a task whose name it could not learn.
	bool is_id = strcmp(key, "pid") == 0 || strcmp(key, "tid") == 0; // 0 outside our namespace.
	if (!bit && value && *value && strcmp(value, is_id ? "0" : "[unknown]") != 0 &&
	    !(is_id && *value == '-'))
		return value;
	s->lacked_label = true;
	return NULL;
}

// A rule with a term that fails does not match, whatever its other terms would need to know.
static enum answer any_matches(const selector_list *rules, struct subject *subject)
{
	enum answer answer = NO;
	vec_each(rule, rules) {
		subject->lacked_label = false;
		enum selector_verdict verdict = selector_test(*rule, look_up, subject, true);
		if (verdict == SELECTOR_YES && !subject->lacked_label)
			return YES;
		if (verdict != SELECTOR_NO)
			answer = UNKNOWN;
	}
	return answer;
}

static enum answer keeps(const struct filter *filter, const struct profile *profile,
			 uint32_t thread, uint32_t labels, struct standing standing)
{
	if (standing.admission == ADMISSION_REFUSED)
		return NO;
	struct subject subject = { filter, profile, thread, labels, standing.unknown };
	enum answer included =
		filter->include.count ? any_matches(&filter->include, &subject) : YES;
	enum answer excluded = included == NO ? NO : any_matches(&filter->exclude, &subject);
	if (included == NO || excluded == YES)
		return NO;
	return included == YES && excluded == NO && standing.admission == ADMISSION_GRANTED
		       ? YES
		       : UNKNOWN;
}

static void drop_samples(const struct filter *filter, struct profile *profile,
			 const struct standings *standings)
{
	SCOPED(map_deinit) struct map answers = { 0 };
	uint64_t unlabelled = 0;
	size_t kept = 0;
	vec_each(sample, &profile->samples) {
		uint64_t key = (uint64_t)sample->thread << 32 | sample->labels;
		uint64_t answer = map_get(&answers, key);
		if (!answer) {
			uint32_t process = profile->threads.items[sample->thread].process;
			answer = keeps(filter, profile, sample->thread, sample->labels,
				       standings ? standings->processes.items[process]
						 : (struct standing){ 0 });
			map_put(&answers, key, answer);
		}
		if (answer == YES)
			profile->samples.items[kept++] = *sample;
		unlabelled += answer == UNKNOWN ? sample->count : 0;
	}
	profile->samples.count = kept;
	if (unlabelled)
		profile_add_loss(profile, "unlabelled_samples", unlabelled);
}

// A device's own counters stay. Those of one process on it are judged as that process is.
static void drop_series(const struct filter *filter, struct profile *profile,
			const struct standings *standings)
{
	for (size_t i = 0; i < profile->series.count; i++) {
		struct profile_series *series = &profile->series.items[i];
		if (profile_label_value(profile, series->labels, "pid") &&
		    !filter_keeps_series(filter, profile, series->labels,
					 standings ? standings->series.items[i]
						   : (struct standing){ 0 }))
			series->points.count = 0;
	}
}

bool filter_has_rules(const struct filter *filter)
{
	return filter->include.count || filter->exclude.count;
}

bool filter_keeps_series(const struct filter *filter, const struct profile *profile,
			 uint32_t labels, struct standing standing)
{
	return keeps(filter, profile, 0, labels, standing) == YES;
}

// A merge copies only the rows that are still in use.
static struct profile *copy_what_is_left(struct profile *from)
{
	uint32_t labels = from->labels;
	from->labels = 0; // Or it would move them onto every process.
	struct merge *merge = merge_create(&(struct view){ 0 });
	merge_add(merge, from, &(struct error){ 0 }); // One profile cannot pass its limits.
	struct profile *to = merge_finish(merge);
	to->kind = from->kind;
	to->start = from->start;
	to->end = from->end;
	for (size_t i = 0; i < MIN(to->events.count, from->events.count); i++)
		to->events.items[i].period = from->events.items[i].period;
	size_t count;
	const struct profile_label *label = profile_labels(from, labels, &count);
	for (size_t i = 0; i < count; i++)
		to->labels = profile_label_with(to, to->labels, profile_text(from, label[i].key),
						profile_text(from, label[i].value));
	return to;
}

struct profile *filter_apply(const struct filter *filter, struct profile *profile,
			     const struct standings *standings)
{
	if (!filter_has_rules(filter) && !(standings && standings->selective))
		return profile;
	SCOPED(profile_release) struct profile *whole = profile;
	drop_samples(filter, whole, standings);
	wakers_hide_absent(whole);
	drop_series(filter, whole, standings);
	recount_stack_losses(whole);
	return copy_what_is_left(whole);
}
