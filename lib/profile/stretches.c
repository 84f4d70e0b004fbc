#include "profile/stretches.h"

#include "base/clock.h"

#define HOLE_PERIODS 3 // Readings that are further apart have a hole between them.
#define LONGEST_PERIOD HOUR

static int compare_starts(const void *a, const void *b)
{
	return COMPARE(((const struct stretch *)a)->start, ((const struct stretch *)b)->start);
}

void stretches_unite(stretch_list *list)
{
	vec_sort(list, compare_starts);
	size_t kept = 0;
	vec_each(stretch, list) {
		if (kept && stretch->start <= list->items[kept - 1].end)
			list->items[kept - 1].end = MAX(list->items[kept - 1].end, stretch->end);
		else
			list->items[kept++] = *stretch;
	}
	list->count = kept;
}

size_t stretches_seek(const stretch_list *list, int64_t time)
{
	size_t low = 0, high = list->count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (list->items[middle].end <= time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

int64_t stretches_cover(const stretch_list *list, int64_t from, int64_t to, size_t *met)
{
	int64_t sum = 0;
	stretches_each(stretch, list, from, to) {
		sum += MIN(stretch->end, to) - MAX(stretch->start, from);
		++*met;
	}
	return sum;
}

static int compare_lengths(const void *a, const void *b)
{
	return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

int64_t readings_period(const struct profile_point *points, size_t count, int64_t usual)
{
	VEC(int64_t) gaps = { 0 };
	for (size_t i = 1; i < count; i++)
		if (points[i].time > points[i - 1].time)
			vec_push(&gaps, points[i].time - points[i - 1].time);
	vec_sort(&gaps, compare_lengths);
	int64_t period = gaps.count ? gaps.items[(gaps.count - 1) / 2] : usual;
	vec_free(&gaps);
	return MIN(period, LONGEST_PERIOD);
}

// How far a reading with no near neighbour reaches towards an edge of the window. Where the edge is
// about as near as the next reading would be, that one is in another snapshot.
static int64_t reach(int64_t to_edge, int64_t period)
{
	return to_edge >= 0 && to_edge <= period + period / 2 ? to_edge : period / 2;
}

void readings_spread(const struct profile_point *points, size_t count, int64_t period,
		     struct stretch window, stretch_list *out)
{
	out->count = 0;
	for (size_t i = 0; i < count; i++) {
		int64_t time = points[i].time, near = HOLE_PERIODS * period;
		int64_t before = i ? time - points[i - 1].time : INT64_MAX;
		int64_t after = i + 1 < count ? points[i + 1].time - time : INT64_MAX;
		before = before <= near ? before - before / 2 : reach(time - window.start, period);
		after = after <= near ? after / 2 : reach(window.end - time, period);
		struct stretch own = { time - before, time + after, points[i].value };
		own = stretch_within(&own, window.start, window.end);
		if (own.start < own.end)
			vec_push(out, own);
	}
}
