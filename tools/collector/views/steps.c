#include "tools/collector/views/steps.h"

#include <errno.h>
#include <inttypes.h>

#include "base/units.h"
#include "tools/collector/json.h"

struct steps steps_over(int64_t since, int64_t until, int64_t step)
{
	int64_t start = since - since % step;
	return (struct steps){ start, step, (size_t)((until - start - 1) / step) + 1 };
}

bool steps_end_range(struct query *query, struct error *err)
{
	struct view *view = &query->view;
	view->until = view->until ? MIN(view->until, STEPS_LATEST) : query->now;
	return view->since < view->until || error_set(err, EINVAL, "since is in the future");
}

static int64_t round_step(int64_t least)
{
	static const int64_t milliseconds[] = { 20, 50, 100, 200, 500, 1000, 2000, 5000 };
	static const int64_t longer[] = { 10 * SECOND, 30 * SECOND, MINUTE,	 2 * MINUTE,
					  5 * MINUTE,  10 * MINUTE, 30 * MINUTE, HOUR,
					  2 * HOUR,    3 * HOUR,    6 * HOUR,	 12 * HOUR };
	for (size_t i = 0; i < ARRAY_SIZE(milliseconds); i++)
		if (milliseconds[i] * MILLISECOND >= least)
			return milliseconds[i] * MILLISECOND;
	for (size_t i = 0; i < ARRAY_SIZE(longer); i++)
		if (longer[i] >= least)
			return longer[i];
	return ((least - 1) / DAY + 1) * DAY;
}

bool steps_of_query(struct query *query, size_t usual, struct steps *steps, struct error *err)
{
	const struct view *view = &query->view;
	if (!steps_end_range(query, err))
		return false;
	// With room for a range that is a moment longer than a round one.
	int64_t step = round_step((view->until - view->since) / (int64_t)(usual + usual / 10));
	if (!query_step(query, &step, err))
		return false;
	if (step > STEPS_LONGEST)
		return error_set(err, EINVAL, "step: the most is %s",
				 units_duration(STEPS_LONGEST).text);
	*steps = steps_over(view->since, view->until, step);
	return steps->count <= QUERY_MAX_STEPS ||
	       error_set(err, EINVAL, "step: %s cuts the range into more than %d parts",
			 units_duration(step).text, QUERY_MAX_STEPS);
}

static size_t step_at(const struct steps *steps, int64_t time)
{
	return time <= steps->start
		       ? 0
		       : MIN((size_t)((time - steps->start) / steps->step), steps->count - 1);
}

static void add_to_each(step_change *row, size_t from, size_t to, step_change amount)
{
	row[from] += amount;
	row[to] -= amount;
}

void steps_add(const struct steps *steps, step_change *row, int64_t start, int64_t end,
	       int64_t amount)
{
	size_t first = step_at(steps, start), last = end > start ? step_at(steps, end - 1) : first;
	step_change rest = amount;
	if (first < last) {
		step_change length = (step_change)end - start;
		step_change head =
			rest * ((step_change)steps_time(steps, first + 1) - start) / length;
		step_change each = rest * steps->step / length;
		add_to_each(row, first, first + 1, head);
		add_to_each(row, first + 1, last, each);
		rest -= head + each * (step_change)(last - first - 1);
	}
	add_to_each(row, last, last + 1, rest);
}

int64_t *steps_amounts(const struct steps *steps, const step_change *row)
{
	int64_t *amounts = mem_zeroed(steps->count + 1, sizeof(*amounts));
	step_change level = 0;
	for (size_t i = 0; i < steps->count; i++) {
		level += row[i];
		amounts[i] = (int64_t)MAX(MIN(level, INT64_MAX), INT64_MIN);
	}
	return amounts;
}

void steps_write(struct buf *out, const char *key, const int64_t *amounts, size_t count)
{
	json_next(out);
	if (key)
		buf_printf(out, "\"%s\":", key);
	buf_puts(out, "[");
	for (size_t i = 0; i < count; i++)
		buf_printf(out, "%s%" PRId64, i ? "," : "", amounts[i]);
	buf_puts(out, "]");
}
