#include "runtimes/python/weave.h"

struct loom {
	struct weaver *weaver;
	const struct python_stack *head;
	const struct runtime_stack *stack;
	enum python_role *roles; // For each native frame.
	struct weave_frame *frames;
	size_t count; // Of Python frames.
};

void weaver_deinit(struct weaver *weaver)
{
	vec_free(&weaver->frames);
	vec_free(&weaver->roles);
	vec_free(&weaver->woven);
	map_deinit(&weaver->known_roles);
	arena_deinit(&weaver->sites);
}

size_t weaver_bytes(const struct weaver *weaver)
{
	return vec_bytes(&weaver->frames) + vec_bytes(&weaver->roles) + vec_bytes(&weaver->woven) +
	       map_bytes(&weaver->known_roles) + weaver->sites.bytes;
}

// Depth 0 is the real function, and the others are inlined in it.
static enum python_role role_of(struct weaver *weaver, const struct resolved *frame, size_t depth)
{
	if (!frame->site || !frame->site->frames[depth].name)
		return PYTHON_UNNAMED;
	const struct interned *name =
		&frame->sites->texts.entries.items[frame->site->frames[depth].name];
	return python_role(&weaver->known_roles, name->data, name->size);
}

// Of a native frame on the stack; 0 if it is not known.
static uint64_t frame_bytes(const struct runtime_stack *stack, size_t at)
{
	if (!stack->places || at + 1 >= stack->count)
		return 0;
	uint64_t low = stack->places[at].sp, high = stack->places[at + 1].sp;
	return low && high > low && high - low < MIB ? high - low : 0;
}

// These searches give stack->count when they find nothing.
static size_t find_anchor(const struct runtime_stack *stack, size_t at, uint32_t anchor)
{
	for (; anchor && stack->places && at < stack->count; at++)
		if (anchor - (uint32_t)stack->places[at].sp < frame_bytes(stack, at))
			return at;
	return stack->count;
}

static size_t find_evaluator(const struct loom *l, size_t at)
{
	while (at < l->stack->count && l->roles[at] != PYTHON_EVALUATOR)
		at++;
	return MIN(at, l->stack->count);
}

static size_t find_place(const struct loom *l, size_t from, uint32_t anchor)
{
	size_t at = find_anchor(l->stack, from, anchor);
	if (at < l->stack->count)
		return at;
	// It can only be in an evaluator whose bounds are not known.
	at = find_evaluator(l, from);
	while (anchor && frame_bytes(l->stack, at))
		at = find_evaluator(l, at + 1);
	return at;
}

static void place_by_anchors(struct loom *l)
{
	for (size_t first = 0, last = 0, from = 0; last < l->count; last++) {
		if (!l->frames[last].anchor && last + 1 < l->count)
			continue;
		size_t at = find_place(l, from, l->frames[last].anchor);
		while (first <= last)
			l->frames[first++].place = (uint32_t)at;
		from = at + 1;
	}
}

// The cold part of a stripped evaluator has no name, but its frame is the evaluator's.
static bool looks_like(const struct runtime_stack *stack, size_t at, size_t model)
{
	const struct resolved *a = &stack->frames[at], *b = &stack->frames[model];
	return a->site && a->sites == b->sites && a->site->rule == b->site->rule &&
	       frame_bytes(stack, at) && frame_bytes(stack, at) == frame_bytes(stack, model);
}

// Returns how many evaluators there are.
static size_t find_unnamed_evaluators(struct loom *l)
{
	size_t natives = l->stack->count, found = 0, model = natives;
	for (size_t i = 0, at = 0; i < l->count; i++) {
		at = find_anchor(l->stack, at, l->frames[i].anchor);
		if (at < natives && l->roles[at] == PYTHON_UNNAMED && l->stack->frames[at].site)
			l->roles[at] = PYTHON_EVALUATOR;
	}
	for (size_t at = 0; (at = find_evaluator(l, at)) < natives; at++, found++)
		if (frame_bytes(l->stack, at))
			model = at;
	for (size_t at = 0; model < natives && at < natives && found < l->count; at++)
		if (l->roles[at] == PYTHON_UNNAMED && looks_like(l->stack, at, model)) {
			l->roles[at] = PYTHON_EVALUATOR;
			found++;
		}
	return found;
}

static void place_by_count(struct loom *l)
{
	size_t evaluators = find_unnamed_evaluators(l), at = find_evaluator(l, 0);
	bool whole = !l->stack->truncated && !(l->head->flags & PYTHON_LACKS_OUTER);
	// For a few instructions, and one small call, an evaluator runs without its frame.
	if (whole && evaluators == l->count + 1 && at <= 1)
		at = find_evaluator(l, at + 1);
	for (size_t i = 0; i < l->count; i++) {
		l->frames[i].place = (uint32_t)at;
		size_t next = find_evaluator(l, at + 1);
		if (next < l->stack->count || l->stack->truncated)
			at = next;
	}
}

// The same frame, less the glue that is inlined at its call.
static struct resolved without_glue(struct weaver *weaver, struct resolved frame)
{
	size_t count = frame.site ? frame.site->count : 0;
	while (count > 1 && role_of(weaver, &frame, count - 1) == PYTHON_GLUE)
		count--;
	if (!frame.site || count == frame.site->count)
		return frame;
	frame.site = arena_copy(&weaver->sites, frame.site,
				sizeof(struct site) + count * sizeof(struct site_frame));
	frame.site->count = (uint16_t)count;
	frame.site->stack = 0;
	return frame;
}

// For a frame of the interpreter that runs no Python frame.
static bool is_worth_showing(const struct loom *l, size_t at)
{
	bool inside = at<l->frames[0].place, outside = at> l->frames[l->count - 1].place;
	if (l->roles[at] ==
	    PYTHON_EVALUATOR) // It is just starting or ending, or frames are missing.
		return outside || (inside && at && l->head->flags & PYTHON_LACKS_INNER);
	// Between two Python frames, nearly all that has no name is glue.
	if (l->roles[at] == PYTHON_UNNAMED || l->roles[at] == PYTHON_OPERATOR)
		return inside || outside;
	return l->roles[at] == PYTHON_WORKER;
}

static const struct sites *find_interpreter(const struct loom *l)
{
	size_t at = MIN(find_evaluator(l, 0), l->frames[0].place);
	return at < l->stack->count ? l->stack->frames[at].sites : NULL;
}

static void merge(const struct loom *l)
{
	struct weaver *weaver = l->weaver;
	const struct sites *interpreter = find_interpreter(l);
	const struct weave_frame *next = l->frames, *end = next + l->count;
	for (size_t at = 0; at < l->stack->count; at++) {
		struct resolved native = l->stack->frames[at];
		if (next == end && l->head->flags & PYTHON_LACKS_OUTER)
			return;
		if (next < end && next->place == at) {
			while (next < end && next->place == at)
				vec_push(&weaver->woven, (next++)->resolved);
		} else if (native.kind == FRAME_PYTHON) {
			continue; // A trampoline of `python -X perf`, which says the same with no
				  // line.
		} else if (!interpreter || native.sites != interpreter) {
			vec_push(&weaver->woven, native);
		} else if (is_worth_showing(l, at)) {
			vec_push(&weaver->woven, without_glue(weaver, native));
		}
	}
	while (next < end)
		vec_push(&weaver->woven, (next++)->resolved);
}

bool weave(struct weaver *weaver, const struct python_stack *head, struct runtime_stack *stack)
{
	arena_deinit(&weaver->sites);
	weaver->roles.count = weaver->woven.count = 0;
	vec_reserve(&weaver->roles, stack->count);
	vec_reserve(&weaver->woven, stack->count + weaver->frames.count);
	struct loom l = {
		weaver, head, stack, weaver->roles.items, weaver->frames.items, weaver->frames.count
	};
	for (size_t i = 0; i < stack->count; i++)
		l.roles[i] = role_of(weaver, &stack->frames[i], 0);
	if (head->style == PYTHON_FRAME_OBJECTS)
		place_by_count(&l);
	else
		place_by_anchors(&l);
	// An evaluator that is just starting may show a frame whose links are still an earlier
	// one's.
	if (!stack->truncated && l.frames[0].place == stack->count &&
	    find_evaluator(&l, 0) < stack->count)
		return false;
	merge(&l);

	stack->truncated |=
		head->flags & PYTHON_LACKS_OUTER || weaver->woven.count > stack->capacity;
	stack->count = MIN(weaver->woven.count, stack->capacity);
	memcpy(stack->frames, weaver->woven.items, stack->count * sizeof(*stack->frames));
	return true;
}
