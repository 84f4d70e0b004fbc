#include "profile/diff/paths.h"

#include "base/text.h"
#include "profile/diff/state.h"

enum { RESPELLED = 1, TRUNCATES = 2, FLAGS = 3 };

uint32_t diff_child(struct diff *diff, uint32_t parent, uint32_t function)
{
	uint64_t key = (uint64_t)parent << 32 | function;
	uint32_t node = (uint32_t)map_get(&diff->children, key);
	if (!node) {
		node = (uint32_t)diff->nodes.count;
		vec_push(&diff->nodes,
			 (struct diff_node){ .parent = parent, .function = function });
		map_put(&diff->children, key, node);
	}
	return node;
}

// Formats differ in what they know of a frame's kind, so the name alone tells code apart.
uint32_t diff_function(struct diff *diff, const char *name, uint8_t kind)
{
	uint8_t group = kind >= DIFF_PROCESS ? kind : 0;
	uint64_t spelling = hash_bytes(name, strlen(name)) + group;
	uint32_t function = (uint32_t)map_get(&diff->spellings, spelling);
	if (function)
		return function;
	uint32_t stem = diff_text(diff, group ? name : diff_names_stem(&diff->names, name));
	uint64_t key = (uint64_t)stem << 8 | group;
	function = (uint32_t)map_get(&diff->function_ids, key);
	if (!function) {
		function = (uint32_t)diff->functions.count;
		vec_push(&diff->functions, (struct diff_function){ stem, kind, DIFF_SAME });
		map_put(&diff->function_ids, key, function);
	}
	map_put(&diff->spellings, spelling, function);
	return function;
}

void diff_paths_deinit(struct diff_paths *paths)
{
	vec_free(&paths->frames);
	vec_free(&paths->visits);
	vec_free(&paths->pending);
	buf_deinit(&paths->text);
}

size_t diff_paths_bytes(const struct diff_paths *paths)
{
	return paths->frames.count * sizeof(uint32_t) +
	       paths->visits.count * sizeof(struct diff_visit);
}

void diff_paths_fit(struct diff_paths *paths, const struct profile *code)
{
	vec_reserve(&paths->frames,
		    code->frames.count - MIN(paths->frames.count, code->frames.count));
	while (paths->frames.count < code->frames.count)
		paths->frames.items[paths->frames.count++] = 0;
	vec_reserve(&paths->visits,
		    code->stacks.count - MIN(paths->visits.count, code->stacks.count));
	while (paths->visits.count < code->stacks.count)
		paths->visits.items[paths->visits.count++] = (struct diff_visit){ 0 };
}

static uint32_t learn_frame(struct diff_paths *paths, struct diff *diff, const struct profile *code,
			    uint32_t frame)
{
	uint32_t kind = code->frames.items[frame].kind;
	paths->text.size = 0;
	profile_append_frame_name(code, frame, &paths->text);
	if (kind == FRAME_KERNEL)
		buf_puts(&paths->text, TREE_KERNEL_SUFFIX);
	const char *name = buf_text(&paths->text);
	uint32_t function = diff_function(diff, name, (uint8_t)kind);
	return function * (FLAGS + 1) | (strcmp(name, diff_name(diff, function)) ? RESPELLED : 0) |
	       (kind == FRAME_MARKER && text_starts_with(name, "[truncated") ? TRUNCATES : 0);
}

static struct diff_visit call(struct diff_paths *paths, struct diff *diff,
			      const struct profile *code, struct diff_visit from, uint32_t frame)
{
	if (!paths->frames.items[frame])
		paths->frames.items[frame] = learn_frame(paths, diff, code, frame);
	uint32_t known = paths->frames.items[frame], function = known / (FLAGS + 1);
	from.cut |= !!(known & TRUNCATES);
	// A piece of its caller, or more of the same unnamed code, is no call.
	if (!(known & RESPELLED) || diff->nodes.items[from.node].function != function)
		from.node = diff_child(diff, from.node, function);
	return from;
}

// See grouping_repeats_process(), which needs the process to be in the same profile.
static bool is_hidden(const struct diff *diff, const struct profile *code, const char *process,
		      const struct profile_stack *stack)
{
	if (stack->parent && !diff->options.output.no_inline)
		return false;
	const struct profile_frame *frame = &code->frames.items[stack->frame];
	return (diff->options.output.no_inline && frame->flags & FRAME_INLINED) ||
	       (!stack->parent && frame->kind == FRAME_MARKER &&
		strcmp(profile_text(code, code->functions.items[frame->function].name), process) ==
			0);
}

struct diff_visit diff_paths_find(struct diff_paths *paths, struct diff *diff,
				  const struct profile *code, uint32_t root, const char *process,
				  uint32_t stack)
{
	struct diff_visit *visits = paths->visits.items, at = { root, root, .unnamed = true };
	if (!stack)
		return call(paths, diff, code, at, 0);
	for (; stack && visits[stack].root != root; stack = code->stacks.items[stack].parent)
		vec_push(&paths->pending, stack);
	at = stack ? visits[stack] : at;
	while (paths->pending.count) {
		stack = paths->pending.items[--paths->pending.count];
		if (!is_hidden(diff, code, process, &code->stacks.items[stack]))
			at = call(paths, diff, code, at, code->stacks.items[stack].frame);
		at.unnamed = !code->frames.items[code->stacks.items[stack].frame].function;
		visits[stack] = at;
	}
	return at;
}
