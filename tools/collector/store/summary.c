#include "tools/collector/store/summary.h"

#include <math.h>

#define DETAIL_LABEL "__summary"

static const char *const details[] = { "count", "min", "max" };

static void combine(struct summary *into, const struct summary *from)
{
	into->sum += from->sum;
	into->count += from->count;
	into->min = fmin(into->min, from->min);
	into->max = fmax(into->max, from->max);
	if (from->latest >= into->latest) {
		into->latest = from->latest;
		into->last = from->last;
	}
}

size_t summary_width(const struct profile *profile, size_t at)
{
	const struct profile_series *series = &profile->series.items[at];
	if (profile->series.count - at <= ARRAY_SIZE(details))
		return 1;
	for (size_t i = 0; i < ARRAY_SIZE(details); i++) {
		const struct profile_series *next = series + 1 + i;
		const char *detail = profile_label_value(profile, next->labels, DETAIL_LABEL);
		if (!detail || strcmp(detail, details[i]) != 0 ||
		    next->points.count != series->points.count)
			return 1;
	}
	return 1 + ARRAY_SIZE(details);
}

void summary_add_series(summary_list *list, int64_t step, const struct profile *profile, size_t at)
{
	const struct profile_series *series = &profile->series.items[at];
	bool detailed = summary_width(profile, at) > 1;
	for (size_t i = 0; i < series->points.count; i++) {
		struct profile_point point = series->points.items[i];
		int64_t time = point.time - (step ? point.time % step : 0);
		double value = point.value;
		struct summary one = { time, point.time, value, value, value, value, 1 };
		if (detailed) {
			// Its time was rounded down, perhaps to before the last reading of another.
			one.latest = MAX(point.time, profile->start);
			one.count = (uint64_t)fmin(fmax(series[1].points.items[i].value, 1), 1e15);
			one.sum *= (double)one.count;
			one.min = series[2].points.items[i].value;
			one.max = series[3].points.items[i].value;
		} else if (step && !isfinite(value)) {
			continue;
		}
		if (step && list->count && list->items[list->count - 1].time == time)
			combine(&list->items[list->count - 1], &one);
		else
			vec_push(list, one);
	}
}

static int compare_summaries(const void *left, const void *right)
{
	const struct summary *a = left, *b = right;
	return COMPARE(a->time, b->time);
}

void summary_settle(summary_list *list, int64_t step)
{
	vec_sort(list, compare_summaries);
	size_t kept = 0;
	vec_each(summary, list) {
		if (step && kept && list->items[kept - 1].time == summary->time)
			combine(&list->items[kept - 1], summary);
		else
			list->items[kept++] = *summary;
	}
	list->count = kept;
}

void summary_write(const summary_list *list, const struct profile_series *model, int64_t first,
		   struct profile *profile)
{
	for (size_t part = 0; list->count && part <= ARRAY_SIZE(details); part++) {
		uint32_t labels = part ? profile_label_with(profile, model->labels, DETAIL_LABEL,
							    details[part - 1])
				       : model->labels;
		struct profile_series *series = profile_series(
			profile, profile_text(profile, model->name),
			profile_text(profile, model->unit), labels, model->cumulative);
		vec_each(summary, list) {
			double values[] = { summary_value(summary, model->cumulative),
					    (double)summary->count, summary->min, summary->max };
			vec_push(&series->points,
				 (struct profile_point){ MAX(summary->time, first), values[part] });
		}
	}
}

void summary_drop_details(struct profile *profile)
{
	vec_each(series, &profile->series)
		if (profile_label_value(profile, series->labels, DETAIL_LABEL))
			series->points.count = 0;
}
