#include "profile/quality.h"

#include <inttypes.h>

#include "base/text.h"

// Inputs can hold any numbers, so sums stop at the ends of the range.
static void write_sum(struct buf *out, const char *before, const char *key, long double sum)
{
	long double carry = 0;
	int64_t whole = sum >= (long double)INT64_MAX	? INT64_MAX
			: sum <= (long double)INT64_MIN ? INT64_MIN
							: measure_round(sum, &carry);
	buf_puts(out, before);
	text_append_json(out, key);
	buf_printf(out, ":%" PRId64, whole);
}

// Whether each stack is truncated. The caller frees it.
static bool *find_cut_stacks(const struct profile *profile)
{
	bool *is_cut = mem_zeroed(profile->stacks.count, sizeof(*is_cut));
	for (size_t i = 1; i < profile->stacks.count; i++) {
		const struct profile_stack *stack = &profile->stacks.items[i];
		const struct profile_frame *frame = &profile->frames.items[stack->frame];
		uint32_t name = profile->functions.items[frame->function].name;
		is_cut[i] = is_cut[stack->parent] ||
			    (frame->kind == FRAME_MARKER &&
			     text_starts_with(profile_text(profile, name), "[truncated"));
	}
	return is_cut;
}

static void write_totals(const struct measure *measure, bool stacks,
			 const struct quality_stacks *known, struct buf *out)
{
	const struct profile *profile = measure->profile;
	SCOPED(mem_release) bool *is_cut = find_cut_stacks(profile);
	long double total = 0, samples = 0, cut = 0, unnamed = 0;
	vec_each(sample, &profile->samples) {
		if (!measure->shown[sample->event])
			continue;
		uint32_t leaf = profile->stacks.items[sample->stack].frame;
		long double value = measure_sample(measure, sample);
		total += value;
		samples += (long double)sample->count;
		cut += is_cut[sample->stack] ? value : 0;
		unnamed += profile->frames.items[leaf].function ? 0 : value;
	}
	write_sum(out, ",", "total", total);
	write_sum(out, ",", "samples", samples);
	if (stacks) {
		write_sum(out, ",", "cut_weight", known ? (long double)known->cut : cut);
		write_sum(out, ",", "unnamed_weight",
			  known ? (long double)known->unnamed : unnamed);
	} else {
		buf_puts(out, ",\"cut_weight\":null,\"unnamed_weight\":null");
	}
}

// The time that was not recorded, by reason.
static void write_gaps(const struct profile *profile, struct buf *out)
{
	uint32_t reasons[QUALITY_MAX_LISTED];
	long double times[QUALITY_MAX_LISTED] = { 0 };
	size_t count = 0;
	vec_each(gap, &profile->gaps) {
		size_t at = 0;
		while (at < count && reasons[at] != gap->name)
			at++;
		if (at == QUALITY_MAX_LISTED)
			continue;
		count = MAX(count, at + 1);
		reasons[at] = gap->name;
		times[at] += MAX((long double)gap->end - (long double)gap->start, 0);
	}
	buf_puts(out, ",\"gaps\":{");
	for (size_t i = 0; i < count; i++)
		write_sum(out, i ? "," : "", profile_text(profile, reasons[i]), times[i]);
	buf_puts(out, "}");
}

static void write_all(const struct measure *measure, bool stacks,
		      const struct quality_stacks *known, struct buf *out)
{
	const struct profile *profile = measure->profile;
	buf_puts(out, "\"event\":");
	text_append_json(out, measure->event);
	buf_puts(out, ",\"unit\":");
	text_append_json(out, measure->unit);
	write_totals(measure, stacks, known, out);
	write_gaps(profile, out);
	buf_puts(out, ",\"losses\":{");
	for (size_t i = 0; i < MIN(profile->losses.count, QUALITY_MAX_LISTED); i++)
		write_sum(out, i ? "," : "", profile_text(profile, profile->losses.items[i].name),
			  (long double)profile->losses.items[i].count);
	buf_puts(out, "},\"notices\":[");
	for (size_t i = 0; i < MIN(profile->notices.count, QUALITY_MAX_LISTED); i++) {
		buf_puts(out, i ? "," : "");
		text_append_json(out, profile_text(profile, profile->notices.items[i]));
	}
	buf_puts(out, "]");
}

void quality_write_json(const struct measure *measure, bool stacks, struct buf *out)
{
	write_all(measure, stacks, NULL, out);
}

void quality_write_json_with(const struct measure *measure, const struct quality_stacks *known,
			     struct buf *out)
{
	write_all(measure, true, known, out);
}
