// An inverted tree can have as many nodes as all stacks have frames. So it is never built whole:
// the widest branch that is known is opened next, until there are enough.
#include "tools/collector/views/branches.h"

#include "base/text.h"
#include "tools/collector/json.h"

#define MAX_MOVES (256 * MIB) // Of followers, which bounds the time. The rest is then hidden.

// Some weight on its way through the call tree.
struct follower {
	uint32_t node;
	int64_t weight;
};

struct branch {
	int64_t total, self;
	const char *name;
	uint32_t key; // Twice the name's number, and 1 for a group.
	uint32_t first, count; // Its followers.
	uint32_t children, child_count;
	uint16_t depth;
	uint8_t kind;
	bool shown;
};

struct growth {
	const struct tree *tree;
	uint32_t *ends; // Of each node's subtree, when going to callees. NULL for callers.
	uint32_t *child_for; // By key, while a branch is being opened.
	VEC(struct branch) branches;
	VEC(struct follower) followers, moved;
	VEC(uint32_t) heap; // Those that could be shown next, the widest on top.
	size_t moves;
};

static bool is_wider(const struct growth *g, uint32_t a, uint32_t b)
{
	int64_t x = g->branches.items[a].total, y = g->branches.items[b].total;
	return x != y ? x > y : a < b;
}

static void heap_push(struct growth *g, uint32_t branch)
{
	size_t at = g->heap.count;
	vec_push(&g->heap, branch);
	for (; at && is_wider(g, branch, g->heap.items[(at - 1) / 2]); at = (at - 1) / 2)
		g->heap.items[at] = g->heap.items[(at - 1) / 2];
	g->heap.items[at] = branch;
}

static uint32_t heap_pop(struct growth *g)
{
	uint32_t *items = g->heap.items, top = items[0], last = items[--g->heap.count];
	size_t at = 0;
	for (size_t child; (child = 2 * at + 1) < g->heap.count; at = child) {
		child += child + 1 < g->heap.count && is_wider(g, items[child + 1], items[child]);
		if (!is_wider(g, items[child], last))
			break;
		items[at] = items[child];
	}
	items[at] = last;
	return top;
}

static uint32_t key_of(const struct tree_node *node)
{
	return 2 * node->name + (node->kind == TREE_GROUP);
}

// Takes each of a branch's followers one frame on, into g->moved.
static void move_followers(struct growth *g, struct branch *branch)
{
	const struct tree_node *nodes = g->tree->nodes.items;
	for (size_t i = branch->first; i < branch->first + branch->count; i++) {
		struct follower from = g->followers.items[i];
		if (g->ends) {
			branch->self += nodes[from.node].self;
			for (uint32_t at = from.node + 1; at < g->ends[from.node]; at = g->ends[at])
				vec_push(&g->moved, (struct follower){ at, nodes[at].total });
		} else if (nodes[from.node].parent) {
			vec_push(&g->moved,
				 (struct follower){ nodes[from.node].parent, from.weight });
		} else {
			branch->self += from.weight;
		}
	}
}

static int compare_names(const void *left, const void *right)
{
	const struct branch *a = left, *b = right;
	int order = strcmp(a->name, b->name);
	return order ? order : COMPARE(a->key, b->key);
}

// Gives a branch a child for each name in g->moved. Their followers are stored from `place` on.
static void add_children(struct growth *g, uint32_t parent, uint32_t place)
{
	const struct tree_node *nodes = g->tree->nodes.items;
	uint32_t first = (uint32_t)g->branches.count;
	uint16_t depth = g->branches.items[parent].depth + 1;
	vec_each(follower, &g->moved) {
		const struct tree_node *node = &nodes[follower->node];
		uint32_t *child = &g->child_for[key_of(node)];
		if (*child < first) {
			*child = (uint32_t)g->branches.count;
			vec_push(&g->branches, (struct branch){ .name = tree_name(g->tree, node),
								.key = key_of(node),
								.depth = depth,
								.kind = node->kind });
		}
		g->branches.items[*child].total += follower->weight;
		g->branches.items[*child].count++;
	}
	uint32_t count = (uint32_t)g->branches.count - first;
	g->branches.items[parent].children = first;
	g->branches.items[parent].child_count = count;
	qsort(g->branches.items + first, count, sizeof(struct branch), compare_names);
	for (uint32_t at = first; at < first + count; at++) {
		struct branch *child = &g->branches.items[at];
		g->child_for[child->key] = at;
		child->first = place;
		place += child->count;
		child->count = 0;
		if (child->total > 0)
			heap_push(g, at);
	}
	if (place > g->followers.count) {
		vec_reserve(&g->followers, place - g->followers.count);
		g->followers.count = place;
	}
	vec_each(follower, &g->moved) {
		struct branch *child =
			&g->branches.items[g->child_for[key_of(&nodes[follower->node])]];
		g->followers.items[child->first + child->count++] = *follower;
	}
	g->moves += g->moved.count;
	g->moved.count = 0;
}

static void open_branch(struct growth *g, uint32_t at)
{
	struct branch *branch = &g->branches.items[at];
	branch->shown = true;
	move_followers(g, branch);
	// Followers multiply only on the way to callees, and there each node has at most one.
	add_children(g, at, g->ends ? (uint32_t)g->followers.count : branch->first);
}

static void write_branches(const struct growth *g, struct buf *out)
{
	SCOPED(strtab_deinit) struct strtab names = { 0 };
	VEC(uint32_t) pending = { 0 };
	int64_t hidden = 0;
	json_next(out);
	buf_puts(out, "\"nodes\":[");
	vec_push(&pending, 0);
	while (pending.count) {
		const struct branch *branch = &g->branches.items[pending.items[--pending.count]];
		if (!branch->shown) {
			hidden += branch->total != 0;
			continue;
		}
		json_node(out, branch->depth,
			  strtab_add(&names, branch->name, strlen(branch->name)),
			  calls_kind_name(branch->kind), branch->total, branch->self);
		for (uint32_t i = branch->child_count; i--;)
			vec_push(&pending, branch->children + i);
	}
	vec_free(&pending);
	buf_puts(out, "],\"names\":[");
	vec_each(name, &names.entries) {
		json_next(out);
		text_append_json(out, name->data);
	}
	buf_puts(out, "]");
	json_whole(out, "hidden_nodes", hidden);
}

// The root has all of g->followers, and its children also what is in g->moved. It frees the rest.
static void grow_and_write(struct growth *g, const struct call *root, size_t limit, struct buf *out)
{
	g->child_for = mem_zeroed(2 * g->tree->names.entries.count, sizeof(*g->child_for));
	vec_push(&g->branches, (struct branch){ .total = root->total,
						.name = root->name,
						.count = (uint32_t)g->followers.count,
						.kind = root->kind });
	open_branch(g, 0);
	for (size_t shown = 1; shown < limit && g->heap.count && g->moves < MAX_MOVES; shown++)
		open_branch(g, heap_pop(g));
	write_branches(g, out);
	free(g->ends);
	free(g->child_for);
	vec_free(&g->branches);
	vec_free(&g->followers);
	vec_free(&g->moved);
	vec_free(&g->heap);
}

void branches_write_inverted(const struct tree *tree, size_t limit, struct buf *out)
{
	struct growth g = { tree };
	const struct tree_node *nodes = tree->nodes.items;
	for (uint32_t at = 1; at < tree->nodes.count; at++)
		if (nodes[at].self)
			vec_push(&g.moved, (struct follower){ at, nodes[at].self });
	grow_and_write(&g, &(struct call){ tree_name(tree, nodes), TREE_GROUP, nodes[0].total },
		       limit, out);
}

static void write_around(struct growth *g, const struct calls *calls, size_t limit, struct buf *out)
{
	vec_each(at, &calls->outermost)
		vec_push(&g->followers, (struct follower){ *at, g->tree->nodes.items[*at].total });
	grow_and_write(g, &calls->function, limit, out);
}

void branches_write_callers(const struct tree *tree, const struct calls *calls, size_t limit,
			    struct buf *out)
{
	write_around(&(struct growth){ tree }, calls, limit, out);
}

void branches_write_callees(const struct tree *tree, const struct calls *calls, size_t limit,
			    struct buf *out)
{
	uint32_t *ends = mem_zeroed(tree->nodes.count, sizeof(*ends));
	for (uint32_t at = (uint32_t)tree->nodes.count; at--;) {
		uint32_t parent = tree->nodes.items[at].parent;
		ends[at] = MAX(ends[at], at + 1);
		ends[parent] = MAX(ends[parent], ends[at]);
	}
	write_around(&(struct growth){ tree, ends }, calls, limit, out);
}
