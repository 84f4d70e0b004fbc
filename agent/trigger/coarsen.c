#include "agent/trigger/coarsen.h"

#include "profile/pieces.h"

struct grid {
	int64_t origin, step;
};

static int64_t cell(const struct grid *grid, int64_t time)
{
	return (time - grid->origin) / grid->step;
}

static int compare_kinds(const struct profile_sample *a, const struct profile_sample *b)
{
	if (a->stack != b->stack)
		return COMPARE(a->stack, b->stack);
	if (a->thread != b->thread)
		return COMPARE(a->thread, b->thread);
	return a->event != b->event ? COMPARE(a->event, b->event) : COMPARE(a->labels, b->labels);
}

static int compare_samples(const void *left, const void *right)
{
	const struct profile_sample *a = left, *b = right;
	int order = compare_kinds(a, b);
	return order ? order : COMPARE(a->time, b->time);
}

static bool is_long_wait(const struct profile *profile, const struct profile_sample *wait,
			 int64_t step)
{
	struct piece piece = piece_of(profile, wait);
	return piece_whole_length(&piece) >= step;
}

void coarsen_times(struct profile *profile, int64_t origin, int64_t step)
{
	struct grid grid = { origin, step };
	uint32_t waits = wait_event(profile);
	vec_each(sample, &profile->samples)
		if (sample->event == waits && !is_long_wait(profile, sample, step))
			sample->labels = wait_lasting_labels(profile, sample->labels);
	vec_sort(&profile->samples, compare_samples);
	size_t kept = 0;
	struct profile_sample *last = NULL;
	vec_each(sample, &profile->samples) {
		if (sample->event == waits && is_long_wait(profile, sample, step)) {
			profile->samples.items[kept++] = *sample;
		} else if (last && !compare_kinds(last, sample) &&
			   cell(&grid, last->time) == cell(&grid, sample->time)) {
			last->weight += sample->weight;
			last->count += sample->count;
		} else {
			last = &profile->samples.items[kept++];
			*last = *sample;
		}
	}
	profile->samples.count = kept;

	vec_each(series, &profile->series) {
		kept = 0;
		vec_each(point, &series->points)
			if (!kept || cell(&grid, series->points.items[kept - 1].time) !=
					     cell(&grid, point->time))
				series->points.items[kept++] = *point;
		series->points.count = kept;
	}
}

void coarsen_frames(struct profile *profile)
{
	vec_each(frame, &profile->frames) {
		bool named = profile->functions.items[frame->function].name;
		frame->address = named ? 0 : frame->address - frame->entry_distance;
		frame->line = frame->entry_distance = 0;
	}
}
