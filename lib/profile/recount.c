#include "profile/recount.h"

struct flaws {
	uint32_t frames, unnamed;
	bool truncated;
};

static void set_loss(struct profile *profile, const char *name, uint64_t count)
{
	__typeof__(profile->losses) before = profile->losses;
	profile->losses = (__typeof__(before)){ 0 };
	map_deinit(&profile->index.losses);
	vec_each(loss, &before)
		if (strcmp(profile_text(profile, loss->name), name) != 0)
			profile_add_loss(profile, profile_text(profile, loss->name), loss->count);
	profile_add_loss(profile, name, count);
	vec_free(&before);
}

struct stack_flaws recount_stack_flaws(const struct profile *profile)
{
	SCOPED(mem_release) struct flaws *flaws = mem_zeroed(profile->stacks.count, sizeof(*flaws));
	for (size_t i = 1; i < profile->stacks.count; i++) {
		struct profile_stack stack = profile->stacks.items[i];
		const struct profile_frame *frame = &profile->frames.items[stack.frame];
		uint32_t name = profile->functions.items[frame->function].name;
		flaws[i] = flaws[stack.parent];
		flaws[i].frames += !(frame->flags & FRAME_INLINED);
		flaws[i].unnamed += !name && !(frame->flags & FRAME_INLINED);
		flaws[i].truncated |= frame->kind == FRAME_MARKER &&
				      strcmp(profile_text(profile, name), "[truncated]") == 0;
	}
	struct stack_flaws sum = { 0 };
	vec_each(sample, &profile->samples) {
		sum.samples += sample->count;
		sum.truncated_stacks += sample->count * flaws[sample->stack].truncated;
		sum.frames += sample->count * flaws[sample->stack].frames;
		sum.unnamed_frames += sample->count * flaws[sample->stack].unnamed;
	}
	return sum;
}

void recount_stack_losses(struct profile *profile)
{
	struct stack_flaws flaws = recount_stack_flaws(profile);
	set_loss(profile, "truncated_stacks", flaws.truncated_stacks);
	set_loss(profile, "unnamed_frames", flaws.unnamed_frames);
}
