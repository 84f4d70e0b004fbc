#include "profile/flat.h"

#include <errno.h>

#include "base/text.h"
#include "profile/copier.h"
#include "profile/grouping.h"
#include "profile/sample_key.h"
#include "profile/writers.h"

#define OFFSET_START (UINT64_C(1) << 40)

// A stack of flat->profile, as its innermost location and the stack of that location's caller.
struct step {
	uint32_t location, caller;
};

struct builder {
	struct flat *flat;
	const struct profile *from;
	struct copier copier;
	struct grouping grouping;
	struct map mapping_ids;
	VEC(struct step) steps;
	VEC(uint32_t) frames, locations;
	VEC(struct sample_key) keys; // One for each sample made. Only labels are in its ids.
	struct intern_index index;
	struct buf text;
};

bool flat_is_kernel_path(const char *path)
{
	return text_starts_with(path, "[kernel") || text_ends_with(path, "/vmlinux") ||
	       strcmp(path, "vmlinux") == 0 || text_ends_with(path, ".ko") || strstr(path, ".ko.");
}

bool flat_is_program_path(const char *path)
{
	return *path && *path != '[' && !strstr(basename(path), ".so") &&
	       !flat_is_kernel_path(path);
}

static uint32_t mapping_of(struct builder *b, const struct profile_frame *frame)
{
	struct flat *flat = b->flat;
	bool kernel = frame->kind == FRAME_KERNEL, by_offset = frame->flags & FRAME_FILE_OFFSET;
	if (!frame->module && !kernel)
		return 0;
	uint64_t key = (uint64_t)frame->module << 2 | (uint64_t)kernel << 1 | by_offset;
	if (map_get(&b->mapping_ids, key))
		return (uint32_t)map_get(&b->mapping_ids, key);
	const struct profile_module *module = &flat->profile->modules.items[frame->module];
	struct flat_mapping mapping = { 0, UINT64_MAX, module->path, module->build_id };
	if (by_offset && !kernel) {
		mapping.start = flat->mappings.count * OFFSET_START * 2;
		mapping.limit = mapping.start + OFFSET_START;
	}
	// Only the path can say that a frame is the kernel's.
	const char *path = profile_text(flat->profile, mapping.path);
	if (kernel && !flat_is_kernel_path(path)) {
		SCOPED(mem_release) char *marked = mem_printf("[kernel]%s", path);
		mapping.path = profile_string(flat->profile, marked);
	}
	map_put(&b->mapping_ids, key, flat->mappings.count);
	vec_push(&flat->mappings, mapping);
	return (uint32_t)flat->mappings.count - 1;
}

// An unnamed frame stays so only where a reader could name it later: alone at an address in a file.
// Viewers tell functions apart by name, so Python's has its file in it.
static uint32_t written_frame(struct builder *b, uint32_t id, bool alone)
{
	struct profile *profile = b->flat->profile;
	struct profile_frame frame = profile->frames.items[id];
	const char *path = profile_text(profile, profile->modules.items[frame.module].path);
	struct profile_function function = profile->functions.items[frame.function];
	if (function.name && (frame.kind != FRAME_PYTHON || !function.file))
		return id;
	if (!function.name && alone && *path && *path != '[' && frame.address) {
		frame.address -= frame.entry_distance;
		frame.entry_distance = frame.function = 0;
	} else {
		b->text.size = 0;
		profile_append_frame_name(profile, id, &b->text);
		function = function.name ? function : (struct profile_function){ 0 };
		function.system_name = function.name;
		function.name = profile_string(profile, buf_text(&b->text));
		frame.function = profile_function(profile, function);
	}
	return profile_frame(profile, frame);
}

// The location of b->frames.
static uint32_t take_location(struct builder *b)
{
	struct flat *flat = b->flat;
	size_t count = b->frames.count;
	vec_each(frame, &b->frames)
		*frame = written_frame(b, *frame, count == 1);
	uint32_t id = strtab_add(&flat->frame_lists, b->frames.items, count * sizeof(uint32_t));
	if (id == flat->locations.count) {
		struct profile_frame outer =
			flat->profile->frames.items[b->frames.items[count - 1]];
		uint32_t mapping = mapping_of(b, &outer);
		flat->mappings.items[mapping].named |= outer.function != 0;
		vec_push(&flat->locations,
			 (struct flat_location){
				 flat->mappings.items[mapping].start + outer.address, mapping,
				 outer.kind, (const void *)strtab_text(&flat->frame_lists, id),
				 outer.function ? count : 0 });
	}
	b->frames.count = 0;
	return id;
}

static struct step step_of(struct builder *b, uint32_t stack)
{
	const struct profile *profile = b->flat->profile;
	while (b->steps.count <= stack)
		vec_push(&b->steps, (struct step){ 0 });
	struct step *step = &b->steps.items[stack];
	if (step->location)
		return *step;
	for (bool inlined = true; stack && inlined; stack = profile->stacks.items[stack].parent) {
		uint32_t frame = profile->stacks.items[stack].frame;
		inlined = profile->frames.items[frame].flags & FRAME_INLINED;
		vec_push(&b->frames, frame);
	}
	return *step = (struct step){ take_location(b), stack };
}

static void push_marker(struct builder *b, const char *name)
{
	vec_push(&b->frames, profile_named_frame(b->flat->profile, name, FRAME_MARKER));
	vec_push(&b->locations, take_location(b));
}

static uint32_t stack_of(struct builder *b, const struct profile_sample *sample)
{
	b->locations.count = 0;
	bool shows_process = false;
	for (size_t i = 0; i < b->grouping.count; i++)
		shows_process |= strcmp(b->grouping.keys[i], "process") == 0;
	uint32_t stack = copier_stack(&b->copier, sample->stack);
	uint32_t thread = copier_thread(&b->copier, sample->thread);
	// Viewers leave out a sample with no stack.
	if (!stack)
		push_marker(b, UNKNOWN_NAME);
	while (stack &&
	       !(shows_process && grouping_repeats_process(b->flat->profile, thread, stack))) {
		struct step step = step_of(b, stack);
		vec_push(&b->locations, step.location);
		stack = step.caller;
	}
	for (size_t i = b->grouping.count; i--;) {
		b->text.size = 0;
		grouping_append_name(b->from, sample, b->grouping.keys[i], &b->text);
		push_marker(b, buf_text(&b->text));
	}
	return strtab_add(&b->flat->stacks, b->locations.items,
			  b->locations.count * sizeof(uint32_t));
}

static bool add_sample(struct builder *b, const struct profile_sample *sample, struct error *err)
{
	struct profile *to = b->flat->profile;
	struct sample_key key = sample_key_of(sample);
	key.labels = copier_lasting_labels(&b->copier, sample->labels);
	uint32_t at = intern_item(&b->index, &b->keys, key);
	if (at == to->samples.count) {
		vec_push(&to->samples, (struct profile_sample){
					       .event = sample->event,
					       .thread = copier_thread(&b->copier, sample->thread),
					       .stack = stack_of(b, sample),
					       .labels = key.labels });
		if (!output_check_size(2 * strtab_bytes(&b->flat->stacks), err))
			return false;
	}
	struct profile_sample *sum = &to->samples.items[at];
	if (__builtin_add_overflow(sum->weight, sample->weight, &sum->weight) ||
	    __builtin_add_overflow(sum->count, sample->count, &sum->count) ||
	    sum->count >= INT64_MAX || sum->weight == INT64_MAX || sum->weight == INT64_MIN)
		return error_set(err, EOVERFLOW, "the values add up to more than 63 bits can hold");
	return true;
}

// Readers take the first mapping for the main program, so it goes to the one in most stacks.
static void map_main_program(struct builder *b)
{
	const struct profile *from = b->from, *to = b->flat->profile;
	SCOPED(mem_release) uint32_t *uses = mem_zeroed(from->modules.count, sizeof(*uses));
	uint32_t most = 0, example = 0;
	for (uint32_t stack = 1; stack < from->stacks.count; stack++) {
		uint32_t module = from->frames.items[from->stacks.items[stack].frame].module;
		if (++uses[module] > most &&
		    flat_is_program_path(profile_text(from, from->modules.items[module].path))) {
			most = uses[module];
			example = stack;
		}
	}
	uint32_t copy = copier_stack(&b->copier, example);
	mapping_of(b, &to->frames.items[to->stacks.items[copy].frame]);
}

static void choose_events(struct builder *b)
{
	struct measure *measure = &b->flat->measure;
	bool waits_lead = measure->by_default && measure->waits != WAIT_NO_EVENT;
	uint32_t usual = waits_lead ? measure->waits : measure->first;
	for (uint32_t i = 0; i < b->from->events.count; i++) {
		struct profile_event event = b->from->events.items[i];
		event.name = copier_string(&b->copier, event.name);
		event.unit = copier_string(&b->copier, event.unit);
		vec_push(&b->flat->profile->events, event);
		measure->shown[i] |= measure->by_default;
		if (!measure->shown[i] || (!measure->sampled[i] && i != usual))
			continue;
		size_t at = i == usual ? 0 : b->flat->events.count;
		vec_open(&b->flat->events, at);
		b->flat->events.items[at] = i;
	}
}

static void builder_deinit(struct builder *b)
{
	copier_deinit(&b->copier);
	grouping_deinit(&b->grouping);
	map_deinit(&b->mapping_ids);
	vec_free(&b->steps);
	vec_free(&b->frames);
	vec_free(&b->locations);
	vec_free(&b->keys);
	intern_index_deinit(&b->index);
	buf_deinit(&b->text);
}

bool flat_init(struct flat *flat, const struct profile *profile,
	       const struct output_options *options, struct error *err)
{
	*flat = (struct flat){ .profile = profile_create() };
	flat->profile->start = profile->start;
	flat->profile->end = profile->end;
	vec_push(&flat->mappings, (struct flat_mapping){ 0 });
	vec_push(&flat->locations, (struct flat_location){ 0 });
	strtab_add(&flat->stacks, "", 0);
	strtab_add(&flat->frame_lists, "", 0);
	SCOPED(builder_deinit)
	struct builder b = { flat, profile,
			     copier_over(profile, flat->profile, options->no_inline) };
	if (!measure_init(&flat->measure, profile, options, err) ||
	    !grouping_init(&b.grouping, options->group_by, false, err))
		return false;
	choose_events(&b);
	map_main_program(&b);
	vec_each(sample, &profile->samples)
		if (flat->measure.shown[sample->event] && !add_sample(&b, sample, err))
			return false;
	return true;
}

void flat_deinit(struct flat *flat)
{
	profile_destroy(flat->profile);
	vec_free(&flat->mappings);
	vec_free(&flat->locations);
	strtab_deinit(&flat->stacks);
	strtab_deinit(&flat->frame_lists);
	vec_free(&flat->events);
}
