#include "profile/causes.h"

#include "base/text.h"
#include "profile/blame.h"

#define FRAMES_SHOWN 4

static bool is_blame(const struct tree *tree, const struct tree_node *node)
{
	return node->kind == FRAME_MARKER && text_starts_with(tree_name(tree, node), BLAME_MARKER);
}

// The frames that say most: the program's own language before its interpreter's, and either before
// the kernel's.
static int rank_of(const struct tree_node *node)
{
	return node->kind >= FRAME_JIT ? 2 : node->kind != FRAME_KERNEL;
}

// Returns whether the stack is a blocker's.
static bool describe(const struct tree *tree, const struct tree_node *leaf, struct buf *out)
{
	const struct tree_node *nodes = tree->nodes.items, *base = leaf, *shown[FRAMES_SHOWN];
	int rank = 0;
	for (; base->kind != TREE_GROUP && !is_blame(tree, base); base = &nodes[base->parent])
		rank = MAX(rank, rank_of(base));
	size_t count = 0;
	// The innermost native frame, or marker, tells what kind of wait it is.
	int innermost = tree->measure.waits == WAIT_NO_EVENT ? rank : MIN(rank, 1);
	for (const struct tree_node *at = leaf; at != base && count < FRAMES_SHOWN;
	     at = &nodes[at->parent])
		if (rank_of(at) >= (count ? rank : innermost))
			shown[count++] = at;
	const char *process = tree_name(tree, base);
	if (base->kind == TREE_GROUP) {
		// Labels may follow the process, and have "=" in their names.
		while (base->depth > 1 && strchr(tree_name(tree, base), '='))
			base = &nodes[base->parent];
		buf_puts(out, tree_name(tree, base));
	} else {
		process += strlen(BLAME_MARKER);
		buf_append(out, process, strlen(process) - text_ends_with(process, "]"));
	}
	buf_puts(out, count ? ": " : ": [not sampled]");
	while (count--)
		buf_printf(out, "%s%s", tree_name(tree, shown[count]), count ? " > " : "");
	return base->kind != TREE_GROUP;
}

static int compare_causes(const void *left, const void *right)
{
	const struct cause *a = left, *b = right;
	return a->total != b->total ? COMPARE(b->total, a->total) : strcmp(a->name, b->name);
}

struct causes causes_of(const struct tree *tree)
{
	return causes_under(tree, 0);
}

struct causes causes_under(const struct tree *tree, uint32_t top)
{
	const struct tree_node *first = &tree->nodes.items[top];
	const struct tree_node *end = tree->nodes.items + tree->nodes.count;
	struct causes causes = { .total = first->total };
	SCOPED(buf_deinit) struct buf name = { 0 };
	vec_reserve(&causes.list, 1);
	for (const struct tree_node *node = first;
	     node == first || (node < end && node->depth > first->depth); node++) {
		if (!node->self)
			continue;
		name.size = 0;
		bool blamed = describe(tree, node, &name);
		uint32_t id = strtab_add(&causes.names, name.data, name.size);
		if (id == causes.list.count)
			vec_push(&causes.list, (struct cause){ strtab_text(&causes.names, id) });
		causes.list.items[id].total += node->self;
		causes.list.items[id].blamed += blamed ? node->self : 0;
		causes.blamed |= blamed;
	}
	vec_sort(&causes.list, compare_causes);
	return causes;
}

void causes_deinit(struct causes *causes)
{
	vec_free(&causes->list);
	strtab_deinit(&causes->names);
}
