#include "profile/calls.h"

#include <inttypes.h>

#include "base/text.h"

// A call while the tree is walked.
struct edge {
	struct call call;
	uint32_t open; // How often it is on the path to the current node.
};

struct walk {
	const struct tree *tree;
	struct calls *calls;
	uint32_t name, open;
	// Two for each name, as a process may be named like a function.
	struct edge *callers, *callees;
};

const char *calls_kind_name(uint8_t kind)
{
	static const char *const names[] = {
		"native", "kernel", "marker", "jit", "python", "java"
	};
	return kind == TREE_GROUP ? "group" : names[kind < ARRAY_SIZE(names) ? kind : 0];
}

static bool is_the_function(const struct walk *walk, const struct tree_node *node)
{
	return node->name == walk->name && node->kind != TREE_GROUP;
}

// The call that leads to a node, or NULL if it is not to or from the function.
static struct edge *edge_to(const struct walk *walk, const struct tree_node *node)
{
	const struct tree_node *parent = &walk->tree->nodes.items[node->parent];
	bool called = is_the_function(walk, node);
	if (called == is_the_function(walk, parent))
		return NULL;
	const struct tree_node *other = called ? parent : node;
	struct edge *edge = (called ? walk->callers : walk->callees) + 2 * (size_t)other->name +
			    (other->kind == TREE_GROUP);
	edge->call.name = tree_name(walk->tree, other);
	edge->call.kind = other->kind;
	return edge;
}

static void enter(struct walk *walk, uint32_t at)
{
	const struct tree_node *node = &walk->tree->nodes.items[at];
	struct calls *calls = walk->calls;
	struct edge *edge = edge_to(walk, node);
	if (edge && !edge->open++)
		edge->call.total += node->total;
	if (!is_the_function(walk, node))
		return;
	calls->self += node->self;
	calls->function.kind = node->kind;
	if (walk->open == 0) {
		calls->function.total += node->total;
		vec_push(&calls->outermost, at);
	} else if (walk->open == 1) {
		calls->recursive += node->total;
	}
	walk->open++;
}

static void leave(struct walk *walk, uint32_t at)
{
	const struct tree_node *node = &walk->tree->nodes.items[at];
	struct edge *edge = edge_to(walk, node);
	if (edge)
		edge->open--;
	walk->open -= is_the_function(walk, node);
}

static int compare_calls(const void *left, const void *right)
{
	const struct call *a = left, *b = right;
	int order = COMPARE(imaxabs(b->total), imaxabs(a->total));
	order = order ? order : strcmp(a->name, b->name);
	return order ? order : COMPARE(a->kind, b->kind);
}

// Frees the edges.
static void list_calls(struct edge *edges, size_t count, call_list *list)
{
	for (size_t i = 0; i < count; i++)
		if (edges[i].call.total)
			vec_push(list, edges[i].call);
	vec_sort(list, compare_calls);
	free(edges);
}

struct calls calls_of(const struct tree *tree, const char *function)
{
	struct calls calls = { { function } };
	struct walk walk = { tree, &calls };
	if (!strtab_find(&tree->names, function, strlen(function), &walk.name))
		return calls;
	size_t count = 2 * tree->names.entries.count;
	walk.callers = mem_zeroed(count, sizeof(*walk.callers));
	walk.callees = mem_zeroed(count, sizeof(*walk.callees));
	const struct tree_node *nodes = tree->nodes.items;
	for (uint32_t i = 1; i < tree->nodes.count; i++) {
		for (uint32_t left = i - 1; left != nodes[i].parent; left = nodes[left].parent)
			leave(&walk, left);
		enter(&walk, i);
	}
	list_calls(walk.callers, count, &calls.callers);
	list_calls(walk.callees, count, &calls.callees);
	return calls;
}

void calls_deinit(struct calls *calls)
{
	vec_free(&calls->callers);
	vec_free(&calls->callees);
	vec_free(&calls->outermost);
}

// Leaves the object open.
static void append_call(const struct call *call, struct buf *out)
{
	buf_puts(out, "{\"name\":");
	text_append_json(out, call->name);
	buf_printf(out, ",\"kind\":\"%s\",\"total\":%" PRId64, calls_kind_name(call->kind),
		   call->total);
}

static void append_list(const char *key, const call_list *list, size_t rows, struct buf *out)
{
	size_t shown = rows ? MIN(rows, list->count) : list->count;
	buf_printf(out, ",\"%s\":[", key);
	for (size_t i = 0; i < shown; i++) {
		buf_puts(out, i ? "," : "");
		append_call(&list->items[i], out);
		buf_puts(out, "}");
	}
	buf_printf(out, "],\"more_%s\":%zu", key, list->count - shown);
}

void calls_append_json(const struct calls *calls, size_t rows, struct buf *out)
{
	buf_puts(out, ",\"function\":");
	append_call(&calls->function, out);
	buf_printf(out, ",\"self\":%" PRId64 ",\"recursive\":%" PRId64 "}", calls->self,
		   calls->recursive);
	append_list("callers", &calls->callers, rows, out);
	append_list("callees", &calls->callees, rows, out);
}
