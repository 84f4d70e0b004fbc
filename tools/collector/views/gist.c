#include "tools/collector/views/gist.h"

#include <errno.h>

#include "profile/quality.h"
#include "tools/collector/json.h"

#define LOOSE_STRETCHES 4096 // Held before they are united again.

void gist_deinit(struct gist *gist)
{
	profile_destroy(gist->profile);
	vec_free(&gist->recorded);
	vec_free(&gist->sums);
	*gist = (struct gist){ 0 };
}

size_t gist_bytes(const struct gist *gist)
{
	return (gist->profile ? profile_bytes(gist->profile) : 0) + vec_bytes(&gist->recorded);
}

static int compare_gaps(const void *left, const void *right)
{
	const struct profile_span *a = left, *b = right;
	return COMPARE(a->start, b->start);
}

static void add_stretch(struct gist *gist, int64_t start, int64_t end)
{
	if (start < end)
		vec_push(&gist->recorded, (struct stretch){ start, end });
}

// The outline's window less its gaps.
static void add_recorded(struct gist *gist, struct profile *outline)
{
	int64_t from = outline->start;
	vec_sort(&outline->gaps, compare_gaps);
	vec_each(gap, &outline->gaps) {
		add_stretch(gist, from, MIN(gap->start, outline->end));
		from = MAX(from, MAX(gap->start, gap->end));
	}
	add_stretch(gist, from, outline->end);
	if (gist->recorded.count > 2 * gist->united + LOOSE_STRETCHES) {
		stretches_unite(&gist->recorded);
		gist->united = gist->recorded.count;
	}
}

// The gaps of one reason become one, which starts at 0.
static void add_gap(struct profile *sum, const char *reason, int64_t length)
{
	vec_each(gap, &sum->gaps) {
		if (strcmp(profile_text(sum, gap->name), reason) == 0) {
			total_add(&gap->end, length);
			return;
		}
	}
	if (sum->gaps.count < QUALITY_MAX_LISTED)
		vec_push(&sum->gaps,
			 (struct profile_span){ profile_string(sum, reason), .end = length });
}

static void add_loss(struct profile *sum, const char *name, uint64_t count)
{
	bool fits = sum->losses.count < QUALITY_MAX_LISTED;
	vec_each(loss, &sum->losses)
		fits = fits || strcmp(profile_text(sum, loss->name), name) == 0;
	if (fits)
		profile_add_loss(sum, name, count);
}

static void add_shortfalls(struct profile *sum, const struct profile *outline)
{
	// One without a reason only lies between the snapshots of a rollup.
	vec_each(gap, &outline->gaps)
		if (gap->name && gap->start < gap->end)
			add_gap(sum, profile_text(outline, gap->name), gap->end - gap->start);
	vec_each(loss, &outline->losses)
		add_loss(sum, profile_text(outline, loss->name), loss->count);
	vec_each(notice, &outline->notices)
		if (sum->notices.count < QUALITY_MAX_LISTED)
			profile_add_notice(sum, profile_text(outline, *notice));
}

bool gist_add(struct gist *gist, struct profile *outline, uint32_t events[PROFILE_MAX_EVENTS],
	      struct error *err)
{
	if (!gist->profile)
		gist->profile = profile_create();
	for (size_t i = 0; i < outline->events.count; i++) {
		const struct profile_event *event = &outline->events.items[i];
		events[i] = profile_event(gist->profile, profile_text(outline, event->name),
					  profile_text(outline, event->unit), 0);
		if (events[i] == PROFILE_MAX_EVENTS)
			return error_set(err, EFBIG, "the range has more than %d events",
					 PROFILE_MAX_EVENTS);
		if (events[i] == gist->sums.count)
			vec_push(&gist->sums, (struct profile_sample){ .event = events[i] });
	}
	vec_each(sample, &outline->samples) {
		struct profile_sample *sum = &gist->sums.items[events[sample->event]];
		total_add(&sum->weight, sample->weight);
		if (__builtin_add_overflow(sum->count, sample->count, &sum->count))
			sum->count = UINT64_MAX;
	}
	add_shortfalls(gist->profile, outline);
	add_recorded(gist, outline);
	return true;
}

bool gist_conclude(struct gist *gist, const char *event, struct error *err)
{
	if (!gist->profile)
		gist->profile = profile_create();
	vec_each(sum, &gist->sums)
		if (sum->count || sum->weight)
			vec_push(&gist->profile->samples, *sum);
	stretches_unite(&gist->recorded);
	return measure_init(&gist->measure, gist->profile,
			    &(struct output_options){ .event = event, .value = "period" }, err);
}

int64_t gist_covered(const struct gist *gist, int64_t since, int64_t until)
{
	return stretches_cover(&gist->recorded, since, until, &(size_t){ 0 });
}

void gist_write_covered(const struct gist *gist, const struct steps *steps, struct buf *out)
{
	SCOPED(mem_release) int64_t *covered = mem_zeroed(steps->count, sizeof(*covered));
	for (size_t i = 0; i < steps->count; i++)
		covered[i] = gist_covered(gist, steps_time(steps, i), steps_time(steps, i + 1));
	steps_write(out, "covered", covered, steps->count);
}

void gist_open_reply(const struct gist *gist, const struct steps *steps, struct buf *out)
{
	buf_puts(out, "{");
	quality_write_json(&gist->measure, false, out);
	if (!steps)
		return;
	json_whole(out, "start", steps->start);
	json_whole(out, "step", steps->step);
	gist_write_covered(gist, steps, out);
}
