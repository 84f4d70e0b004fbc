#include "tools/collector/views/summary.h"

#include <errno.h>

#include "profile/quality.h"
#include "tools/collector/json.h"

#define LOOSE_STRETCHES 4096 // Held before they are united again.

void summary_deinit(struct summary *summary)
{
	profile_destroy(summary->profile);
	vec_free(&summary->recorded);
	vec_free(&summary->sums);
	*summary = (struct summary){ 0 };
}

size_t summary_bytes(const struct summary *summary)
{
	return (summary->profile ? profile_bytes(summary->profile) : 0) +
	       vec_bytes(&summary->recorded);
}

static int compare_gaps(const void *left, const void *right)
{
	const struct profile_span *a = left, *b = right;
	return COMPARE(a->start, b->start);
}

static void add_stretch(struct summary *summary, int64_t start, int64_t end)
{
	if (start < end)
		vec_push(&summary->recorded, (struct stretch){ start, end });
}

// The outline's window less its gaps.
static void add_recorded(struct summary *summary, struct profile *outline)
{
	int64_t from = outline->start;
	vec_sort(&outline->gaps, compare_gaps);
	vec_each(gap, &outline->gaps) {
		add_stretch(summary, from, MIN(gap->start, outline->end));
		from = MAX(from, MAX(gap->start, gap->end));
	}
	add_stretch(summary, from, outline->end);
	if (summary->recorded.count > 2 * summary->united + LOOSE_STRETCHES) {
		stretches_unite(&summary->recorded);
		summary->united = summary->recorded.count;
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

bool summary_add(struct summary *summary, struct profile *outline,
		 uint32_t events[PROFILE_MAX_EVENTS], struct error *err)
{
	if (!summary->profile)
		summary->profile = profile_create();
	for (size_t i = 0; i < outline->events.count; i++) {
		const struct profile_event *event = &outline->events.items[i];
		events[i] = profile_event(summary->profile, profile_text(outline, event->name),
					  profile_text(outline, event->unit), 0);
		if (events[i] == PROFILE_MAX_EVENTS)
			return error_set(err, EFBIG, "the range has more than %d events",
					 PROFILE_MAX_EVENTS);
		if (events[i] == summary->sums.count)
			vec_push(&summary->sums, (struct profile_sample){ .event = events[i] });
	}
	vec_each(sample, &outline->samples) {
		struct profile_sample *sum = &summary->sums.items[events[sample->event]];
		total_add(&sum->weight, sample->weight);
		if (__builtin_add_overflow(sum->count, sample->count, &sum->count))
			sum->count = UINT64_MAX;
	}
	add_shortfalls(summary->profile, outline);
	add_recorded(summary, outline);
	return true;
}

bool summary_conclude(struct summary *summary, const char *event, struct error *err)
{
	if (!summary->profile)
		summary->profile = profile_create();
	vec_each(sum, &summary->sums)
		if (sum->count || sum->weight)
			vec_push(&summary->profile->samples, *sum);
	stretches_unite(&summary->recorded);
	return measure_init(&summary->measure, summary->profile,
			    &(struct output_options){ .event = event, .value = "period" }, err);
}

int64_t summary_covered(const struct summary *summary, int64_t since, int64_t until)
{
	return stretches_cover(&summary->recorded, since, until, &(size_t){ 0 });
}

void summary_write_covered(const struct summary *summary, const struct steps *steps,
			   struct buf *out)
{
	SCOPED(mem_release) int64_t *covered = mem_zeroed(steps->count, sizeof(*covered));
	for (size_t i = 0; i < steps->count; i++)
		covered[i] =
			summary_covered(summary, steps_time(steps, i), steps_time(steps, i + 1));
	steps_write(out, "covered", covered, steps->count);
}

void summary_open_reply(const struct summary *summary, const struct steps *steps, struct buf *out)
{
	buf_puts(out, "{");
	quality_write_json(&summary->measure, false, out);
	if (!steps)
		return;
	json_whole(out, "start", steps->start);
	json_whole(out, "step", steps->step);
	summary_write_covered(summary, steps, out);
}
