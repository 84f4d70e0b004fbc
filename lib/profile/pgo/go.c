// The pprof that `go build -pgo` takes. Go weighs only the innermost call of each sample, so, as
// in its own profiles, a stack must end in Go code and not in the kernel or in a library.
#include "profile/copier.h"
#include "profile/pgo.h"
#include "profile/pgo/choice.h"

#define MOST_SAMPLES 1e9 // Of one stack, so that weights stay in range.

// For each stack, its copy in `to` with only the binary's named frames, and no addresses.
static uint32_t *reduce_stacks(const struct pgo_choice *choice, struct profile *to)
{
	const struct profile *from = choice->measure.profile;
	SCOPED(copier_deinit) struct copier copier = copier_over(from, to, false);
	uint32_t *copies = mem_zeroed(from->stacks.count, sizeof(*copies));
	for (size_t i = 1; i < from->stacks.count; i++) {
		const struct profile_stack *stack = &from->stacks.items[i];
		const struct profile_frame *frame = &from->frames.items[stack->frame];
		copies[i] = copies[stack->parent];
		if (!choice->modules[frame->module] || !frame->function)
			continue;
		struct profile_function function = from->functions.items[frame->function];
		function.name = copier_string(&copier, function.name);
		function.system_name = function.name;
		function.file = copier_string(&copier, function.file);
		struct profile_module module = { copier_string(
			&copier, from->modules.items[frame->module].path) };
		struct profile_frame row = { .module = profile_module(to, module),
					     .function = profile_function(to, function),
					     .line = frame->line,
					     .flags = frame->flags & FRAME_INLINED };
		copies[i] = profile_stack(to, copies[i], profile_frame(to, row));
	}
	return copies;
}

bool pgo_write_go(const struct profile *profile, const struct output_options *options,
		  struct buf *out, struct error *err)
{
	SCOPED(pgo_choice_deinit) struct pgo_choice choice = { 0 };
	if (!pgo_choose(&choice, profile, options, true, err))
		return false;
	SCOPED(profile_release) struct profile *reduced = profile_create();
	reduced->start = profile->start;
	reduced->end = profile->end;
	profile_add_notice(reduced, buf_text(&choice.description));
	double nanoseconds = measure_cpu_per_value(&choice.measure);
	int64_t period = nanoseconds > 1 && nanoseconds <= MOST_SAMPLES ? (int64_t)nanoseconds : 1;
	profile_event(reduced, period > 1 ? "cpu" : "samples", period > 1 ? "nanoseconds" : "count",
		      period);
	SCOPED(mem_release) uint32_t *stacks = reduce_stacks(&choice, reduced);
	SCOPED(mem_release) double *values = mem_zeroed(reduced->stacks.count, sizeof(*values));
	vec_each(sample, &profile->samples)
		values[stacks[sample->stack]] += pgo_sample_value(&choice, sample);
	long double carry = 0;
	for (uint32_t i = 1; i < reduced->stacks.count; i++) {
		int64_t count =
			values[i] > 0 ? measure_round(MIN(values[i], MOST_SAMPLES), &carry) : 0;
		if (count > 0)
			vec_push(&reduced->samples,
				 (struct profile_sample){ .weight = count * period,
							  .count = (uint64_t)count,
							  .stack = i });
	}
	return pprof_write(reduced, &(struct output_options){ 0 }, out, err);
}
