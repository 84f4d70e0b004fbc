#include "profile/copier.h"

#include "profile/waiting.h"

struct copier copier_over(const struct profile *from, struct profile *to, bool no_inline)
{
	struct copier copier = {
		.from = from,
		.to = to,
		.no_inline = no_inline,
		.strings = mem_zeroed(from->strings.entries.count, sizeof(uint32_t)),
		.label_sets = mem_zeroed(from->label_sets.entries.count, sizeof(uint32_t)),
		.lasting_sets = mem_zeroed(from->label_sets.entries.count, sizeof(uint32_t)),
		.functions = mem_zeroed(from->functions.count, sizeof(uint32_t)),
		.frames = mem_zeroed(from->frames.count, sizeof(uint32_t)),
		.stacks = mem_zeroed(from->stacks.count, sizeof(uint32_t)),
		.threads = mem_zeroed(from->threads.count, sizeof(uint32_t)),
	};
	copier.stacks[0] = 1;
	return copier;
}

void copier_deinit(struct copier *copier)
{
	free(copier->strings);
	free(copier->label_sets);
	free(copier->lasting_sets);
	free(copier->functions);
	free(copier->frames);
	free(copier->stacks);
	free(copier->threads);
	vec_free(&copier->pending);
}

uint32_t copier_string(struct copier *copier, uint32_t string)
{
	if (!copier->strings[string]) {
		const struct interned *text = &copier->from->strings.entries.items[string];
		copier->strings[string] =
			1 + strtab_add(&copier->to->strings, text->data, text->size);
	}
	return copier->strings[string] - 1;
}

static size_t copy_labels(struct copier *copier, uint32_t set, struct profile_label *out)
{
	size_t count;
	const struct profile_label *labels = profile_labels(copier->from, set, &count);
	for (size_t i = 0; i < count; i++) {
		out[i].key = copier_string(copier, labels[i].key);
		out[i].value = copier_string(copier, labels[i].value);
	}
	return count;
}

uint32_t copier_label_set(struct copier *copier, uint32_t set)
{
	if (!copier->label_sets[set]) {
		struct profile_label labels[PROFILE_MAX_LABELS];
		size_t count = copy_labels(copier, set, labels);
		copier->label_sets[set] = 1 + profile_label_set(copier->to, labels, count);
	}
	return copier->label_sets[set] - 1;
}

static bool names(const struct copier *copier, const char *key)
{
	for (const char *const *kept = copier->keep; *kept; kept++)
		if (strcmp(*kept, key) == 0)
			return true;
	return false;
}

bool copier_keeps(const struct copier *copier, const char *key)
{
	return !copier->keep || names(copier, key) ||
	       (names(copier, COPIER_MOST_LABELS) && strcmp(key, WAIT_WAKER) != 0 &&
		strcmp(key, WAIT_WAKER_PID) != 0 && strcmp(key, WAIT_WAKER_TID) != 0);
}

static size_t copy_kept_labels(struct copier *copier, uint32_t set, bool lasting,
			       struct profile_label *out)
{
	size_t count, used = 0;
	const struct profile_label *labels = profile_labels(copier->from, set, &count);
	for (size_t i = 0; i < count; i++) {
		const char *key = profile_text(copier->from, labels[i].key);
		if ((lasting && wait_label_is_of_piece(key)) || !copier_keeps(copier, key))
			continue;
		out[used].key = copier_string(copier, labels[i].key);
		out[used++].value = copier_string(copier, labels[i].value);
	}
	return used;
}

uint32_t copier_lasting_labels(struct copier *copier, uint32_t set)
{
	if (!copier->lasting_sets[set]) {
		struct profile_label kept[PROFILE_MAX_LABELS];
		size_t used = copy_kept_labels(copier, set, true, kept);
		copier->lasting_sets[set] = 1 + profile_label_set(copier->to, kept, used);
	}
	return copier->lasting_sets[set] - 1;
}

uint32_t copier_inherited_labels(struct copier *copier, uint32_t set)
{
	struct profile_label labels[2 * PROFILE_MAX_LABELS];
	size_t count = copy_labels(copier, copier->from->labels, labels);
	count += copy_labels(copier, set, labels + count);
	return profile_label_set(copier->to, labels, count);
}

static uint32_t copy_function(struct copier *copier, uint32_t function)
{
	if (!copier->functions[function]) {
		struct profile_function row = copier->from->functions.items[function];
		row.name = copier_string(copier, row.name);
		row.system_name = copier_string(copier, row.system_name);
		row.file = copier_string(copier, row.file);
		copier->functions[function] = 1 + profile_function(copier->to, row);
	}
	return copier->functions[function] - 1;
}

uint32_t copier_frame(struct copier *copier, uint32_t frame)
{
	if (!copier->frames[frame]) {
		struct profile_frame row = copier->from->frames.items[frame];
		struct profile_module module = copier->from->modules.items[row.module];
		module.path = copier_string(copier, module.path);
		module.build_id = copier_string(copier, module.build_id);
		row.module = profile_module(copier->to, module);
		row.function = copy_function(copier, row.function);
		copier->frames[frame] = 1 + profile_frame(copier->to, row);
	}
	return copier->frames[frame] - 1;
}

static uint32_t append_stack(struct profile *to, uint32_t parent, uint32_t frame)
{
	vec_push(&to->stacks, (struct profile_stack){ parent, frame });
	return (uint32_t)to->stacks.count - 1;
}

uint32_t copier_stack(struct copier *copier, uint32_t stack)
{
	const struct profile *from = copier->from;
	for (; !copier->stacks[stack]; stack = from->stacks.items[stack].parent)
		vec_push(&copier->pending, stack);
	uint32_t copy = copier->stacks[stack] - 1;
	while (copier->pending.count) {
		stack = copier->pending.items[--copier->pending.count];
		uint32_t frame = from->stacks.items[stack].frame;
		if (copier->distinct)
			copy = append_stack(copier->to, copy, copier_frame(copier, frame));
		else if (!copier->no_inline || !(from->frames.items[frame].flags & FRAME_INLINED))
			copy = profile_stack(copier->to, copy, copier_frame(copier, frame));
		copier->stacks[stack] = 1 + copy;
	}
	return copy;
}

uint32_t copier_thread(struct copier *copier, uint32_t thread)
{
	if (!copier->threads[thread]) {
		struct profile_thread row = copier->from->threads.items[thread];
		struct profile_process process = copier->from->processes.items[row.process];
		if (copier->keep && !names(copier, "pid") && !names(copier, "tid") &&
		    !names(copier, "thread")) {
			process = (struct profile_process){ .name = process.name,
							    .labels = process.labels };
			row = (struct profile_thread){ 0 };
		}
		struct profile_label labels[2 * PROFILE_MAX_LABELS];
		size_t count = copy_kept_labels(copier, copier->from->labels, false, labels);
		count += copy_kept_labels(copier, process.labels, false, labels + count);
		process.labels = profile_label_set(copier->to, labels, count);
		process.name = copier_string(copier, process.name);
		process.ancestors = copier_string(copier, process.ancestors);
		row.process = profile_process(copier->to, process);
		row.name = copier_string(copier, row.name);
		copier->threads[thread] = 1 + profile_thread(copier->to, row);
	}
	return copier->threads[thread] - 1;
}
