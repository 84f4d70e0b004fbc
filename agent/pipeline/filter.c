#include "agent/pipeline/filter.h"

#include <errno.h>

#include "agent/pipeline/wakers.h"
#include "base/text.h"
#include "profile/recount.h"
#include "profile/view.h"

typedef VEC(struct selector *) selector_list;

struct filter {
	selector_list include, exclude;
};

enum answer { NO = 1, YES, UNKNOWN }; // None is 0, so that a map can hold them.

// A thread's samples, or with thread 0, a series.
struct subject {
	const struct profile *profile;
	uint32_t thread, labels;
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

static bool check_key(const char *key, const text_list *labels, struct error *err)
{
	size_t length = strlen(key);
	if (filter_is_sample_label(key, length) || strcmp(key, "host") == 0)
		return true;
	vec_each(label, labels)
		if (text_starts_with(*label, key) && (*label)[length] == '=')
			return true;
	SCOPED(buf_deinit) struct buf known = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(sample_labels); i++)
		buf_printf(&known, "%s, ", sample_labels[i]);
	return error_set(err, EINVAL,
			 "samples have no label \"%.64s\", only %shost and those of --label", key,
			 buf_text(&known));
}

static bool add_rules(selector_list *rules, const text_list *texts, const text_list *labels,
		      const char *flag, struct error *err)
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
			if (!check_key(key, labels, err))
				return error_wrap(err, "%s", flag);
	}
	return true;
}

struct filter *filter_create(const text_list *include, const text_list *exclude,
			     const text_list *labels, struct error *err)
{
	struct filter *filter = mem_zeroed(1, sizeof(*filter));
	if (add_rules(&filter->include, include, labels, "--include", err) &&
	    add_rules(&filter->exclude, exclude, labels, "--exclude", err))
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
	// That is what folding calls a task whose name it could not learn.
	bool is_id = strcmp(key, "pid") == 0 || strcmp(key, "tid") == 0; // 0 outside our namespace.
	if (value && *value && strcmp(value, is_id ? "0" : "[unknown]") != 0 &&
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
			 uint32_t thread, uint32_t labels)
{
	struct subject subject = { profile, thread, labels };
	enum answer included =
		filter->include.count ? any_matches(&filter->include, &subject) : YES;
	enum answer excluded = included == NO ? NO : any_matches(&filter->exclude, &subject);
	if (included == NO || excluded == YES)
		return NO;
	return included == YES && excluded == NO ? YES : UNKNOWN;
}

static void drop_samples(const struct filter *filter, struct profile *profile)
{
	SCOPED(map_deinit) struct map answers = { 0 };
	uint64_t unlabelled = 0;
	size_t kept = 0;
	vec_each(sample, &profile->samples) {
		uint64_t key = (uint64_t)sample->thread << 32 | sample->labels;
		uint64_t answer = map_get(&answers, key);
		if (!answer) {
			answer = keeps(filter, profile, sample->thread, sample->labels);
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
static void drop_series(const struct filter *filter, struct profile *profile)
{
	vec_each(series, &profile->series)
		if (profile_label_value(profile, series->labels, "pid") &&
		    keeps(filter, profile, 0, series->labels) != YES)
			series->points.count = 0;
}

bool filter_keeps_process(const struct filter *filter, const char *const *own, const char *host,
			  const text_list *labels)
{
	if (!filter->include.count && !filter->exclude.count)
		return true;
	SCOPED(profile_release) struct profile *profile = profile_create();
	uint32_t set = profile_label_with(profile, 0, "host", host);
	vec_each(label, labels) {
		size_t length = strcspn(*label, "=");
		SCOPED(mem_release) char *key = mem_printf("%.*s", (int)length, *label);
		set = profile_label_with(profile, set, key, *label + length + 1);
	}
	for (; *own; own += 2)
		set = profile_label_with(profile, set, own[0], own[1]);
	return keeps(filter, profile, 0, set) == YES;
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

struct profile *filter_apply(const struct filter *filter, struct profile *profile)
{
	if (!filter->include.count && !filter->exclude.count)
		return profile;
	SCOPED(profile_release) struct profile *whole = profile;
	drop_samples(filter, whole);
	wakers_hide_absent(whole);
	drop_series(filter, whole);
	recount_stack_losses(whole);
	return copy_what_is_left(whole);
}
