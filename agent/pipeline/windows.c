#include "agent/pipeline/windows.h"

#include "base/clock.h"

// Slewing moves both clocks alike, so the offset changes only at a step or a suspend. A smaller
// difference is an error of measurement, which would make neighbouring windows overlap.
#define LEAST_STEP (2 * MILLISECOND)

int64_t windows_wall_offset(void)
{
	int64_t offset = 0, narrowest = INT64_MAX;
	for (int attempt = 0; attempt < 5 && narrowest > 20 * MICROSECOND; attempt++) {
		int64_t before = clock_monotonic(), wall = clock_wall();
		int64_t width = clock_monotonic() - before;
		if (width < narrowest) {
			narrowest = width;
			offset = wall - (before + width / 2);
		}
	}
	return offset;
}

void windows_begin(struct windows *windows, int64_t start, int64_t wall_offset)
{
	int64_t interval = windows->interval;
	int64_t length = interval - ((start + wall_offset) % interval + interval) % interval;
	windows->open.start = start;
	windows->open.wall_offset = wall_offset;
	// A sliver joins the window after it.
	windows->open.end = start + length + (length < interval / 10 ? interval : 0);
}

void windows_deinit(struct windows *windows)
{
	vec_free(&windows->open.gaps);
}

void windows_add_gap(struct windows *windows, int64_t start, int64_t end, const char *why)
{
	gap_list *gaps = &windows->open.gaps;
	struct gap *last = gaps->count ? &gaps->items[gaps->count - 1] : NULL;
	if (last && (gaps->count >= WINDOWS_MAX_GAPS || (last->why == why && last->end >= start)))
		last->end = MAX(last->end, end);
	else
		vec_push(gaps, (struct gap){ start, end, why });
}

void windows_end_gap(struct windows *windows, int64_t end)
{
	vec_each(gap, &windows->open.gaps)
		if (gap->end == GAP_OPEN)
			gap->end = end;
}

int64_t windows_last_end(const struct windows *windows, int64_t time)
{
	int64_t planned = windows->open.end;
	return planned && time >= planned ? time - (time - planned) % windows->interval : 0;
}

int64_t windows_step(int64_t earlier_offset, int64_t later_offset)
{
	int64_t step = later_offset - earlier_offset;
	return llabs(step) < LEAST_STEP ? 0 : step;
}

struct window windows_peek(const struct windows *windows, int64_t end, int64_t wall_offset)
{
	const struct window *open = &windows->open;
	struct window so_far = { open->start, end,
				 open->wall_offset + windows_step(open->wall_offset, wall_offset) };
	vec_each(gap, &open->gaps) {
		struct gap part = { MAX(gap->start, open->start), MIN(gap->end, end), gap->why };
		if (part.start < part.end)
			vec_push(&so_far.gaps, part);
	}
	return so_far;
}

struct window windows_close(struct windows *windows, int64_t end, int64_t wall_offset)
{
	struct window *open = &windows->open, closed = windows_peek(windows, end, wall_offset);
	size_t continuing = 0;
	vec_each(gap, &open->gaps)
		if (gap->end > end)
			open->gaps.items[continuing++] = *gap;
	open->gaps.count = continuing;
	windows_begin(windows, end, closed.wall_offset);
	return closed;
}
