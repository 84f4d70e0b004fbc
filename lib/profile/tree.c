#include "profile/tree.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>

#include "base/text.h"
#include "base/units.h"
#include "profile/grouping.h"

// A node while the tree grows. A parent comes before its children.
struct draft {
	uint32_t self; // In the builder's selves. Most nodes have none, and share the first.
	uint32_t parent, name;
	uint8_t kind;
};

// Where a stack ended when it was last seen, and under which root.
struct visit {
	uint32_t root, node;
};

struct builder {
	struct tree *tree;
	const struct profile *profile;
	bool folded_names, only_positive, no_inline, unmerged;
	size_t memory;
	struct grouping grouping;
	VEC(struct draft) drafts;
	VEC(long double) selves;
	struct map children; // A parent and a name, to the node.
	struct map *roots; // For each event: a thread and a label set, to the node of its process.
	uint32_t *frame_names; // 0 until the frame is named.
	struct visit *visits; // For each stack.
	bool *wanted; // For each stack, or NULL for all.
	VEC(uint32_t) pending;
	struct buf text;
};

// Interns b->text, and empties it.
static uint32_t take_name(struct builder *b)
{
	for (char *at = buf_text(&b->text); b->folded_names && (at = strchr(at, ';'));)
		*at = ':';
	uint32_t name = strtab_add(&b->tree->names, b->text.data, b->text.size);
	b->text.size = 0;
	return name;
}

static uint32_t child_of(struct builder *b, uint32_t parent, uint32_t name, uint32_t kind)
{
	uint64_t key = (uint64_t)parent << 32 | name;
	uint32_t node = (uint32_t)map_get(&b->children, key);
	if (!node) {
		node = (uint32_t)b->drafts.count;
		vec_push(&b->drafts, (struct draft){ 0, parent, name, (uint8_t)kind });
		map_put(&b->children, key, node);
	}
	return node;
}

static uint32_t name_of(struct builder *b, uint32_t frame)
{
	if (!b->frame_names[frame]) {
		profile_append_frame_name(b->profile, frame, &b->text);
		if (b->profile->frames.items[frame].kind == FRAME_KERNEL)
			buf_puts(&b->text, TREE_KERNEL_SUFFIX);
		b->frame_names[frame] = take_name(b);
	}
	return b->frame_names[frame];
}

static uint32_t frame_under(struct builder *b, uint32_t parent, uint32_t frame)
{
	uint32_t name = name_of(b, frame), kind = b->profile->frames.items[frame].kind;
	if (!b->unmerged)
		return child_of(b, parent, name, kind);
	vec_push(&b->drafts, (struct draft){ 0, parent, name, (uint8_t)kind });
	return (uint32_t)b->drafts.count - 1;
}

static void want_function(struct builder *b, const char *function)
{
	const struct profile *profile = b->profile;
	b->wanted = mem_zeroed(profile->stacks.count, sizeof(*b->wanted));
	uint32_t name = strtab_add(&b->tree->names, function, strlen(function));
	for (size_t i = 1; i < profile->stacks.count; i++)
		b->wanted[i] = b->wanted[profile->stacks.items[i].parent] ||
			       name_of(b, profile->stacks.items[i].frame) == name;
	b->wanted[0] = name_of(b, 0) == name;
}

// Whether a reader of folded text would pass over a line that starts so.
static bool reads_as_comment(const char *name)
{
	while (*name == ' ' || text_starts_with(name, TEXT_BOM))
		name += *name == ' ' ? 1 : strlen(TEXT_BOM);
	return *name == '#';
}

static uint32_t root_of(struct builder *b, const struct profile_sample *sample)
{
	uint64_t key = (uint64_t)sample->thread << 32 | sample->labels;
	uint32_t node = (uint32_t)map_get(&b->roots[sample->event], key);
	if (node)
		return node;
	for (size_t i = 0; i < b->grouping.count; i++) {
		grouping_append_name(b->profile, sample, b->grouping.keys[i], &b->text);
		if (b->folded_names && !i && reads_as_comment(buf_text(&b->text))) {
			b->text.size = 0;
			buf_puts(&b->text, "\\");
			grouping_append_name(b->profile, sample, b->grouping.keys[i], &b->text);
		}
		node = child_of(b, node, take_name(b), TREE_GROUP);
	}
	map_put(&b->roots[sample->event], key, node);
	return node;
}

static uint32_t node_of(struct builder *b, const struct profile_sample *sample)
{
	const struct profile *profile = b->profile;
	uint32_t root = root_of(b, sample), stack = sample->stack;
	if (!stack)
		return frame_under(b, root, 0);
	for (; stack && b->visits[stack].root != root; stack = profile->stacks.items[stack].parent)
		vec_push(&b->pending, stack);
	uint32_t node = stack ? b->visits[stack].node : root;
	while (b->pending.count) {
		stack = b->pending.items[--b->pending.count];
		uint32_t frame = profile->stacks.items[stack].frame;
		bool hidden = b->no_inline && (profile->frames.items[frame].flags & FRAME_INLINED);
		if (!hidden && !grouping_repeats_process(profile, sample->thread, stack))
			node = frame_under(b, node, frame);
		b->visits[stack] = (struct visit){ root, node };
	}
	return node;
}

static bool is_shown(const struct builder *b, const struct profile_sample *sample)
{
	return b->tree->measure.shown[sample->event] && (!b->wanted || b->wanted[sample->stack]);
}

// The samples' positions, with those of each root together, so that a stack is visited once for
// each root that has it. The caller frees it.
static uint32_t *samples_by_root(struct builder *b)
{
	size_t count = b->profile->samples.count;
	const struct profile_sample *samples = b->profile->samples.items;
	SCOPED(mem_release) uint32_t *roots = mem_zeroed(count + 1, sizeof(*roots));
	for (size_t i = 0; i < count; i++)
		roots[i] = is_shown(b, &samples[i]) ? root_of(b, &samples[i]) : 0;
	SCOPED(mem_release) uint32_t *starts = mem_zeroed(b->drafts.count + 1, sizeof(*starts));
	for (size_t i = 0; i < count; i++)
		starts[roots[i] + 1]++;
	for (size_t i = 1; i < b->drafts.count; i++)
		starts[i] += starts[i - 1];
	uint32_t *order = mem_zeroed(count + 1, sizeof(*order));
	for (size_t i = 0; i < count; i++)
		order[starts[roots[i]]++] = (uint32_t)i;
	return order;
}

// With what finish() will add.
static size_t builder_bytes(const struct builder *b)
{
	size_t each = sizeof(struct draft) + sizeof(struct tree_node) + 2 * sizeof(uint32_t);
	return b->drafts.count * each + b->selves.count * sizeof(*b->selves.items) +
	       map_bytes(&b->children);
}

static void add_to_self(struct builder *b, struct draft *draft, long double value)
{
	if (!draft->self) {
		draft->self = (uint32_t)b->selves.count;
		vec_push(&b->selves, 0);
	}
	b->selves.items[draft->self] += value;
}

static bool add_samples(struct builder *b, struct error *err)
{
	const struct measure *measure = &b->tree->measure;
	long double magnitude = 0;
	SCOPED(mem_release) uint32_t *order = b->unmerged ? samples_by_root(b) : NULL;
	for (size_t i = 0; i < b->profile->samples.count; i++) {
		const struct profile_sample *sample =
			&b->profile->samples.items[order ? order[i] : i];
		if (!is_shown(b, sample))
			continue;
		uint32_t node = node_of(b, sample);
		if (b->drafts.count > TREE_MAX_NODES)
			return error_set(err, EFBIG,
					 "the call tree has more than the limit of %zu nodes; "
					 "select fewer samples",
					 TREE_MAX_NODES);
		if (builder_bytes(b) > b->memory)
			return error_set(err, EFBIG,
					 "the call tree needs more than the limit of %s; "
					 "select fewer samples",
					 units_size((int64_t)b->memory).text);
		long double value = measure_sample(measure, sample);
		add_to_self(b, &b->drafts.items[node], value);
		magnitude += fabsl(value);
		if (b->tree->sample_nodes)
			b->tree->sample_nodes[sample - b->profile->samples.items] = node;
	}
	// Rounding can add up to 1 to the size of each node.
	return magnitude < (long double)(INT64_MAX - (int64_t)TREE_MAX_NODES) ||
	       error_set(err, EOVERFLOW, "the values add up to more than 63 bits can hold");
}

static int compare_siblings(const void *a, const void *b, void *context)
{
	const struct builder *builder = context;
	const struct draft *x = &builder->drafts.items[*(const uint32_t *)a];
	const struct draft *y = &builder->drafts.items[*(const uint32_t *)b];
	const struct strtab *names = &builder->tree->names;
	return strcmp(strtab_text(names, x->name), strtab_text(names, y->name));
}

// The drafts in the order of the finished tree.
static uint32_t *sorted_drafts(struct builder *b)
{
	size_t count = b->drafts.count;
	// The children of node n are children[starts[n]] up to children[starts[n + 1]].
	SCOPED(mem_release) uint32_t *starts = mem_zeroed(count + 2, sizeof(*starts));
	SCOPED(mem_release) uint32_t *children = mem_zeroed(count, sizeof(*children));
	for (size_t i = 1; i < count; i++)
		starts[b->drafts.items[i].parent + 2]++;
	for (size_t i = 2; i < count + 2; i++)
		starts[i] += starts[i - 1];
	for (uint32_t i = 1; i < count; i++)
		children[starts[b->drafts.items[i].parent + 1]++] = i;

	uint32_t *order = mem_zeroed(count, sizeof(*order));
	vec_push(&b->pending, 0);
	for (size_t at = 0; b->pending.count; at++) {
		uint32_t node = order[at] = b->pending.items[--b->pending.count];
		size_t siblings = starts[node + 1] - starts[node];
		if (siblings > 1 && !b->unmerged)
			qsort_r(children + starts[node], siblings, sizeof(*children),
				compare_siblings, b);
		while (siblings--)
			vec_push(&b->pending, children[starts[node] + siblings]);
	}
	return order;
}

static void finish(struct builder *b)
{
	struct tree *tree = b->tree;
	size_t count = b->drafts.count;
	SCOPED(mem_release) uint32_t *order = sorted_drafts(b);
	SCOPED(mem_release) uint32_t *position = mem_zeroed(count, sizeof(*position));
	vec_reserve(&tree->nodes, count);
	// What rounding takes from one node goes to the next, so every subtree's total is within 1.
	long double carry = 0;
	for (uint32_t at = 0; at < count; at++) {
		const struct draft *draft = &b->drafts.items[order[at]];
		struct tree_node node = { .parent = position[draft->parent],
					  .name = draft->name,
					  .kind = draft->kind };
		position[order[at]] = at;
		node.depth = at ? tree->nodes.items[node.parent].depth + 1 : 0;
		long double self = b->selves.items[draft->self];
		if (b->only_positive && self < 0)
			tree->left_out += (int64_t)self;
		else if (self != 0)
			node.total = node.self = measure_round(self, &carry);
		vec_push(&tree->nodes, node);
	}
	for (size_t at = count - 1; at > 0; at--)
		tree->nodes.items[tree->nodes.items[at].parent].total +=
			tree->nodes.items[at].total;
	for (size_t i = 0; tree->sample_nodes && i < b->profile->samples.count; i++)
		tree->sample_nodes[i] = position[tree->sample_nodes[i]];
}

static void builder_deinit(struct builder *b)
{
	grouping_deinit(&b->grouping);
	vec_free(&b->drafts);
	vec_free(&b->selves);
	map_deinit(&b->children);
	for (size_t i = 0; i < b->profile->events.count; i++)
		map_deinit(&b->roots[i]);
	free(b->roots);
	free(b->frame_names);
	free(b->visits);
	free(b->wanted);
	vec_free(&b->pending);
	buf_deinit(&b->text);
}

bool tree_init(struct tree *tree, const struct profile *profile,
	       const struct output_options *options, unsigned flags, struct error *err)
{
	return tree_init_within(tree, profile, options, flags, SIZE_MAX, err);
}

bool tree_init_within(struct tree *tree, const struct profile *profile,
		      const struct output_options *options, unsigned flags, size_t memory,
		      struct error *err)
{
	*tree = (struct tree){ 0 };
	SCOPED(builder_deinit)
	struct builder b = {
		.tree = tree,
		.profile = profile,
		.folded_names = flags & TREE_FOLDED_NAMES,
		.only_positive = flags & TREE_ONLY_POSITIVE,
		.no_inline = options->no_inline,
		.memory = memory,
		.roots = mem_zeroed(profile->events.count + 1, sizeof(*b.roots)),
		.frame_names = mem_zeroed(profile->frames.count, sizeof(*b.frame_names)),
		.visits = mem_zeroed(profile->stacks.count, sizeof(*b.visits)),
	};
	if (flags & TREE_SAMPLE_NODES)
		tree->sample_nodes = mem_zeroed(profile->samples.count + 1, sizeof(uint32_t));
	strtab_add(&tree->names, "all", 3);
	vec_push(&b.drafts, (struct draft){ .kind = TREE_GROUP });
	vec_push(&b.selves, 0);
	if (!measure_init(&tree->measure, profile, options, err))
		return false;
	if (!b.folded_names)
		measure_prefer_time(&tree->measure);
	b.unmerged = flags & TREE_UNMERGED && tree->measure.kind != MEASURE_SCALED &&
		     tree->measure.waits == WAIT_NO_EVENT;
	if (flags & TREE_ONLY_FUNCTION)
		want_function(&b, options->function);
	if (!grouping_init(&b.grouping, options->group_by, true, err) || !add_samples(&b, err))
		return false;
	finish(&b);
	return true;
}

void tree_deinit(struct tree *tree)
{
	strtab_deinit(&tree->names);
	vec_free(&tree->nodes);
	free(tree->sample_nodes);
}

void tree_append_summary(const struct tree *tree, struct buf *out)
{
	const struct profile *profile = tree->measure.profile;
	const char *event = tree->measure.event;
	const char *host = profile_label_value(profile, profile->labels, "host");
	int64_t duration;
	buf_puts(out, *event ? event : "no events");
	if (host)
		buf_printf(out, " on %s", host);
	if (profile->end && !__builtin_sub_overflow(profile->end, profile->start, &duration))
		buf_printf(out, ", %s for %s", units_time(profile->start).text,
			   units_duration(duration).text);
	buf_puts(out, ": ");
	measure_append_amount(&tree->measure, tree->nodes.items[0].total, out);
	if (tree->left_out)
		buf_printf(out, ", without negative values of %" PRId64 " in all", tree->left_out);
}

void tree_start_json(const struct tree *tree, const char *unit, struct buf *out)
{
	const struct profile *profile = tree->measure.profile;
	buf_puts(out, "{\"event\":");
	text_append_json(out, tree->measure.event);
	buf_puts(out, ",\"unit\":");
	text_append_json(out, unit);
	if (profile->end)
		buf_printf(out, ",\"start\":%" PRId64 ",\"end\":%" PRId64, profile->start,
			   profile->end);
}

uint32_t *tree_path(const struct tree *tree, uint32_t node)
{
	uint32_t *path = mem_zeroed(tree->nodes.items[node].depth + 1U, sizeof(*path));
	for (; node; node = tree->nodes.items[node].parent)
		path[tree->nodes.items[node].depth - 1] = node;
	return path;
}

void tree_append_path(const struct tree *tree, uint32_t node, const char *separator,
		      struct buf *out)
{
	SCOPED(mem_release) uint32_t *path = tree_path(tree, node);
	for (const uint32_t *at = path; *at; at++)
		buf_printf(out, "%s%s", at == path ? "" : separator,
			   tree_name(tree, &tree->nodes.items[*at]));
}
