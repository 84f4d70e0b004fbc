#include "made_fleet.h"

#include <inttypes.h>

#include "profile/waiting.h"
#include "unit.h"

static uint32_t below(uint64_t *state, uint32_t limit)
{
	*state = *state * 6364136223846793005U + 1442695040888963407U;
	return (uint32_t)(*state >> 33) % limit;
}

static uint32_t numbered(struct profile *profile, const char *stem, uint32_t number)
{
	SCOPED(mem_release) char *text = mem_printf("%s%u", stem, number);
	return profile_string(profile, text);
}

// Each name has two addresses. Some frames are inlined, unnamed, in the kernel, or mark a cut.
static uint32_t made_stack(struct profile *profile, uint64_t *state)
{
	uint32_t stack = 0;
	if (!below(state, 12))
		stack = profile_stack(profile, 0,
				      profile_named_frame(profile, "[truncated]", FRAME_MARKER));
	for (uint32_t depth = below(state, 6); depth; depth--) {
		uint32_t which = below(state, 1 + below(state, 6));
		struct profile_function function = { numbered(profile, "f", which),
						     .start_line = 7 };
		struct profile_module module = { profile_string(profile, "/bin/app"),
						 profile_string(profile, "00ff") };
		struct profile_frame frame = { 0x1000 * (which + 1) + below(state, 2),
					       profile_module(profile, module),
					       which == 3 ? 0 : profile_function(profile, function),
					       .line = which,
					       .kind = which == 4 ? FRAME_KERNEL : FRAME_NATIVE,
					       .flags = which == 1 && stack ? FRAME_INLINED : 0 };
		stack = profile_stack(profile, stack, profile_frame(profile, frame));
	}
	return stack;
}

static uint32_t made_thread(struct profile *profile, uint32_t which)
{
	struct profile_label pod = { profile_string(profile, "pod"),
				     numbered(profile, "p", which / 2) };
	struct profile_process process = { (int32_t)(10 + which / 2), 1,
					   numbered(profile, "app", which / 4),
					   profile_label_set(profile, &pod, 1) };
	return profile_thread(profile, (struct profile_thread){ profile_process(profile, process),
								(int32_t)(100 + which),
								numbered(profile, "t", which) });
}

static void add_waits(struct profile *profile, uint64_t *state, int64_t period)
{
	uint32_t event = profile_event(profile, WAIT_EVENT, "nanoseconds", period);
	uint32_t kind = profile_label_with(profile, 0, WAIT_KIND, WAIT_SLEEP);
	for (uint32_t i = 0; i < 4; i++) {
		int64_t time = profile->start + below(state, 5000) * MILLISECOND;
		vec_push(&profile->samples,
			 (struct profile_sample){ time, (1 + below(state, 4000)) * MILLISECOND, 1,
						  event, made_thread(profile, i),
						  made_stack(profile, state),
						  profile_label_with(profile, kind, WAIT_WAKER,
								     i % 2 ? "a" : "b") });
	}
	// One that lasts through every snapshot.
	uint32_t labels = wait_label_with_time(profile, kind, WAIT_BEGAN, MADE_T0 - HOUR);
	vec_push(&profile->samples,
		 (struct profile_sample){ profile->start, 10 * SECOND, 1, event,
					  made_thread(profile, 7),
					  made_stack(profile, &(uint64_t){ 2 }),
					  profile_label_with(profile, labels, WAIT_OPEN, "1") });
}

struct profile *made_snapshot(unsigned host, int64_t start)
{
	uint64_t state = (uint64_t)start + host;
	struct profile *profile = profile_create();
	profile->start = start;
	profile->end = start + 10 * SECOND;
	struct profile_label name = { profile_string(profile, "host"),
				      numbered(profile, "h", host) };
	profile->labels = profile_label_set(profile, &name, 1);
	int64_t period = (below(&state, 20) ? 20 : 10) * MILLISECOND;
	uint32_t event = profile_event(profile, "cpu-clock", "nanoseconds", period);
	for (int i = 0; i < 30; i++) {
		struct profile_sample sample = { start + below(&state, 10000) * MILLISECOND, period,
						 1, event };
		sample.weight /= below(&state, 50) ? 1 : 10;
		sample.thread = made_thread(profile, below(&state, 7));
		sample.stack = made_stack(profile, &state);
		vec_push(&profile->samples, sample);
	}
	add_waits(profile, &state, period);
	struct profile_series *gpu =
		profile_series(profile, "gpu_utilization", "percent",
			       profile_label_with(profile, 0, "gpu", "0"), false);
	for (int i = 0; i < 5; i++)
		vec_push(&gpu->points,
			 (struct profile_point){ start + 2 * SECOND * i, below(&state, 101) });
	if (!below(&state, 4))
		vec_push(&profile->spans,
			 (struct profile_span){ profile_string(profile, "q1"), 0, start + SECOND,
						start + 4 * SECOND });
	if (!below(&state, 4))
		vec_push(&profile->gaps,
			 (struct profile_span){ profile_string(profile, "perf died"), 0,
						start + 9 * SECOND, profile->end });
	profile_add_loss(profile, "lost_records", below(&state, 3));
	profile_add_notice(profile, "a notice");
	return profile;
}

void made_fleet_deinit(made_fleet *fleet)
{
	vec_each(snapshot, fleet)
		profile_destroy(*snapshot);
	vec_free(fleet);
}

struct profile *made_fleet_merge(const made_fleet *fleet, const struct view *view)
{
	struct error err;
	struct merge *merge = merge_create(view);
	vec_each(snapshot, fleet)
		require(merge_add(merge, *snapshot, &err));
	struct profile *merged = merge_conclude(merge, &err);
	require(merged);
	return merged;
}

char *made_summary(const struct profile *profile, const struct output_options *options)
{
	struct error err;
	struct buf out = { 0 };
	require(output_format_named("folded", &err)->write(profile, options, &out, &err));
	int64_t gaps = 0;
	vec_each(gap, &profile->gaps)
		gaps += gap->end - gap->start;
	buf_printf(&out, "%" PRId64 " to %" PRId64 ", gaps %" PRId64 ", %zu spans, %zu notices\n",
		   profile->start, profile->end, gaps, profile->spans.count,
		   profile->notices.count);
	vec_each(loss, &profile->losses)
		buf_printf(&out, "%s %" PRIu64 "\n", profile_text(profile, loss->name),
			   loss->count);
	return buf_text(&out);
}
