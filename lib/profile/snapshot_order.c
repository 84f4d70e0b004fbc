#include "profile/snapshot_order.h"

// Of the number that has the module above the address, from its lowest.
static uint8_t key_byte(const struct profile_frame *frame, unsigned at)
{
	return (uint8_t)(at < 8 ? frame->address >> 8 * at : frame->module >> 8 * (at - 8));
}

// Gives the frames' ids in order. The caller frees it. It sorts by bytes, as qsort() is slow.
static uint32_t *sort_frames(const struct profile *profile)
{
	const struct profile_frame *frames = profile->frames.items;
	size_t count = profile->frames.count;
	uint32_t *from = mem_zeroed(count, sizeof(*from));
	SCOPED(mem_release) uint32_t *to = mem_zeroed(count, sizeof(*to));
	struct profile_frame used = { 0 };
	for (uint32_t id = 0; id < count; id++) {
		from[id] = id;
		used.address |= frames[id].address;
		used.module |= frames[id].module;
	}
	for (unsigned at = 0; at < sizeof(used.address) + sizeof(used.module); at++) {
		if (!key_byte(&used, at))
			continue;
		uint32_t starts[UINT8_MAX + 2] = { 0 }, *sorted = to;
		for (size_t i = 0; i < count; i++)
			starts[key_byte(&frames[i], at) + 1]++;
		for (size_t i = 1; i <= UINT8_MAX; i++)
			starts[i] += starts[i - 1];
		for (size_t i = 0; i < count; i++)
			to[starts[key_byte(&frames[from[i]], at)]++] = from[i];
		to = from;
		from = sorted;
	}
	return from;
}

// Gives each frame's new id. The caller frees it.
static uint32_t *order_frames(struct ordered_code *code, const struct profile *profile)
{
	size_t count = profile->frames.count;
	SCOPED(mem_release) uint32_t *order = sort_frames(profile);
	uint32_t *ids = mem_zeroed(count, sizeof(*ids));
	SCOPED(mem_release)
	uint32_t *functions = mem_zeroed(profile->functions.count, sizeof(*functions));
	vec_push(&code->functions, (struct profile_function){ 0 });
	vec_reserve(&code->frames, count);
	for (uint32_t id = 0; id < count; id++) {
		struct profile_frame frame = profile->frames.items[order[id]];
		if (frame.function && !functions[frame.function]) {
			functions[frame.function] = (uint32_t)code->functions.count;
			vec_push(&code->functions, profile->functions.items[frame.function]);
		}
		frame.function = functions[frame.function];
		vec_push(&code->frames, frame);
		ids[order[id]] = id;
	}
	return ids;
}

// Gives how many rows lie between each stack and its parent, if children go in order of their
// frames. The caller frees it.
static uint32_t *place_children(const struct profile *profile, const uint32_t *frame_ids)
{
	const struct profile_stack *stacks = profile->stacks.items;
	size_t count = profile->stacks.count;
	// For each frame, a list of the stacks that end in it.
	SCOPED(mem_release) uint32_t *heads = mem_zeroed(profile->frames.count, sizeof(*heads));
	SCOPED(mem_release) uint32_t *next = mem_zeroed(count, sizeof(*next));
	SCOPED(mem_release) uint32_t *below = mem_zeroed(count, sizeof(*below));
	for (uint32_t id = (uint32_t)count - 1; id; id--) {
		below[stacks[id].parent] += below[id] + 1;
		next[id] = heads[frame_ids[stacks[id].frame]];
		heads[frame_ids[stacks[id].frame]] = id;
	}
	SCOPED(mem_release) uint32_t *taken = mem_zeroed(count, sizeof(*taken));
	uint32_t *offsets = mem_zeroed(count, sizeof(*offsets));
	for (size_t frame = 0; frame < profile->frames.count; frame++) {
		for (uint32_t id = heads[frame]; id; id = next[id]) {
			offsets[id] = taken[stacks[id].parent];
			taken[stacks[id].parent] += below[id] + 1;
		}
	}
	return offsets;
}

void ordered_code_init(struct ordered_code *code, const struct profile *profile)
{
	*code = (struct ordered_code){ 0 };
	SCOPED(mem_release) uint32_t *frame_ids = order_frames(code, profile);
	uint32_t *ids = code->stack_ids = place_children(profile, frame_ids);
	vec_reserve(&code->stacks, profile->stacks.count);
	code->stacks.count = profile->stacks.count;
	code->stacks.items[0] = (struct profile_stack){ 0 };
	for (size_t id = 1; id < profile->stacks.count; id++) {
		const struct profile_stack *row = &profile->stacks.items[id];
		ids[id] += ids[row->parent] + 1;
		code->stacks.items[ids[id]] =
			(struct profile_stack){ ids[row->parent], frame_ids[row->frame] };
	}
}

void ordered_code_deinit(struct ordered_code *code)
{
	vec_free(&code->functions);
	vec_free(&code->frames);
	vec_free(&code->stacks);
	free(code->stack_ids);
}
