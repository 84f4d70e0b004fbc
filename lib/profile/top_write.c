// The top table: the busiest processes, and then the busiest functions.
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "profile/tree.h"
#include "profile/writers.h"

#define PROCESS_ROWS 10 // Where the rows are limited at all.

struct row {
	const char *name;
	int64_t self, total;
};

typedef VEC(struct row) row_list;

static int compare_rows(const void *a, const void *b)
{
	const struct row *x = a, *y = b;
	if (imaxabs(x->self) != imaxabs(y->self))
		return COMPARE(imaxabs(y->self), imaxabs(x->self));
	return x->total != y->total ? COMPARE(y->total, x->total) : strcmp(x->name, y->name);
}

// A row for each innermost group, named by its whole path.
static void list_processes(const struct tree *tree, struct arena *names, row_list *rows)
{
	uint16_t depth = 0; // Every sample has the same number of groups.
	vec_each(node, &tree->nodes)
		depth = node->kind == TREE_GROUP ? MAX(depth, node->depth) : depth;
	SCOPED(buf_deinit) struct buf path = { 0 };
	SCOPED(mem_release) size_t *lengths = mem_zeroed(depth + 1, sizeof(*lengths));
	vec_each(node, &tree->nodes) {
		if (!node->depth || node->depth > depth)
			continue;
		path.size = lengths[node->depth - 1];
		buf_printf(&path, "%s%s", path.size ? "  " : "", tree_name(tree, node));
		lengths[node->depth] = path.size;
		if (node->depth == depth && node->total)
			vec_push(rows, (struct row){ arena_copy(names, path.data, path.size),
						     node->total, node->total });
	}
}

static void list_functions(const struct tree *tree, row_list *rows)
{
	size_t names = tree->names.entries.count;
	SCOPED(mem_release) struct row *sums = mem_zeroed(names, sizeof(*sums));
	// How often each name is on the path to the current node, so that recursion counts once.
	SCOPED(mem_release) uint32_t *open = mem_zeroed(names, sizeof(*open));
	const struct tree_node *nodes = tree->nodes.items;
	for (uint32_t i = 1; i < tree->nodes.count; i++) {
		for (uint32_t left = i - 1; left != nodes[i].parent; left = nodes[left].parent)
			open[nodes[left].name] -= nodes[left].kind != TREE_GROUP;
		struct row *sum = &sums[nodes[i].name];
		sum->name = tree_name(tree, &nodes[i]);
		sum->self += nodes[i].self;
		if (nodes[i].kind == TREE_GROUP)
			sum->total += nodes[i].self;
		else if (!open[nodes[i].name]++)
			sum->total += nodes[i].total;
	}
	for (size_t i = 0; i < names; i++)
		if (sums[i].self || sums[i].total)
			vec_push(rows, sums[i]);
}

static void append_share(struct buf *out, int64_t value, int64_t whole, int width)
{
	buf_printf(out, "%6.1f%% %*" PRId64 "  ", whole ? 100 * (double)value / (double)whole : 0,
		   width, value);
}

static void append_rows(struct buf *out, row_list *rows, size_t limit, bool with_self,
			int64_t whole, int width)
{
	vec_sort(rows, compare_rows);
	size_t shown = limit ? MIN(limit, rows->count) : rows->count;
	for (size_t i = 0; i < shown; i++) {
		if (with_self)
			append_share(out, rows->items[i].self, whole, width);
		append_share(out, rows->items[i].total, whole, width);
		buf_printf(out, "%s\n", rows->items[i].name);
	}
	if (shown < rows->count)
		buf_printf(out, "%*s  and %zu more\n", with_self ? 2 * width + 18 : width + 8, "",
			   rows->count - shown);
	vec_free(rows);
}

bool top_write(const struct profile *profile, const struct output_options *options, struct buf *out,
	       struct error *err)
{
	SCOPED(tree_deinit) struct tree tree = { 0 };
	if (!tree_init(&tree, profile, options, 0, err))
		return false;
	int64_t whole = tree.nodes.items[0].total;
	int width = MAX(snprintf(NULL, 0, "%" PRId64, whole), 6);
	tree_append_summary(&tree, out);
	buf_puts(out, "\n");
	if (tree.nodes.count == 1)
		return true;

	SCOPED(arena_deinit) struct arena names = { 0 };
	row_list rows = { 0 };
	buf_printf(out, "\n%*s  PROCESS\n", width + 8, "TOTAL");
	list_processes(&tree, &names, &rows);
	append_rows(out, &rows,
		    options->group_by ? options->rows : MIN(options->rows, PROCESS_ROWS), false,
		    whole, width);
	buf_printf(out, "\n%*s  %*s  FUNCTION\n", width + 8, "SELF", width + 8, "TOTAL");
	list_functions(&tree, &rows);
	append_rows(out, &rows, options->rows, true, whole, width);
	return true;
}

static void append_json_rows(struct buf *out, const char *key, row_list *rows, size_t limit,
			     bool with_self)
{
	vec_sort(rows, compare_rows);
	buf_printf(out, ",\"%s\":[", key);
	for (size_t i = 0; i < (limit ? MIN(limit, rows->count) : rows->count); i++) {
		buf_printf(out, "%s{\"name\":", i ? "," : "");
		text_append_json(out, rows->items[i].name);
		if (with_self)
			buf_printf(out, ",\"self\":%" PRId64, rows->items[i].self);
		buf_printf(out, ",\"total\":%" PRId64 "}", rows->items[i].total);
	}
	buf_puts(out, "]");
	vec_free(rows);
}

bool top_write_json(const struct profile *profile, const struct output_options *options,
		    struct buf *out, struct error *err)
{
	SCOPED(tree_deinit) struct tree tree = { 0 };
	if (!tree_init(&tree, profile, options, 0, err))
		return false;
	tree_start_json(&tree, tree.measure.unit, out);
	buf_printf(out, ",\"total\":%" PRId64, tree.nodes.items[0].total);
	SCOPED(arena_deinit) struct arena names = { 0 };
	row_list rows = { 0 };
	list_processes(&tree, &names, &rows);
	append_json_rows(out, "processes", &rows, options->rows, false);
	list_functions(&tree, &rows);
	append_json_rows(out, "functions", &rows, options->rows, true);
	buf_puts(out, "}\n");
	return true;
}
