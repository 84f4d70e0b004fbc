// The top table: the busiest processes, and then the busiest functions. After --gpu, the jobs come
// first. Also the table of one function's callers and callees.
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "base/units.h"
#include "profile/calls.h"
#include "profile/causes.h"
#include "profile/gpu_table.h"
#include "profile/ipc.h"
#include "profile/quality.h"
#include "profile/writers.h"

#define PROCESS_ROWS 10 // Where the rows are limited at all. Also for the causes of waits.
#define DURATION_WIDTH 7

struct row {
	const char *name;
	int64_t self, total;
	double ipc; // 0 if it is not known.
	uint8_t kind;
};

typedef VEC(struct row) row_list;

static int compare_rows(const void *a, const void *b)
{
	const struct row *x = a, *y = b;
	if (imaxabs(x->self) != imaxabs(y->self))
		return COMPARE(imaxabs(y->self), imaxabs(x->self));
	return x->total != y->total ? COMPARE(y->total, x->total) : strcmp(x->name, y->name);
}

static int compare_totals(const void *a, const void *b)
{
	const struct row *x = a, *y = b;
	return imaxabs(x->total) != imaxabs(y->total)
		       ? COMPARE(imaxabs(y->total), imaxabs(x->total))
		       : compare_rows(a, b);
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
	vec_sort(rows, compare_rows);
}

// Every wait ends in the scheduler, so its own time goes to what called the kernel.
static uint32_t owner_of(const struct tree *tree, uint32_t node)
{
	const struct tree_node *nodes = tree->nodes.items;
	uint32_t at = node;
	while (tree->measure.waits != WAIT_NO_EVENT && nodes[node].self &&
	       nodes[at].kind == FRAME_KERNEL)
		at = nodes[at].parent;
	return nodes[at].kind == TREE_GROUP ? node : at;
}

// Returns whether the profile has the events for instructions per cycle.
static bool list_functions(const struct tree *tree, const struct output_options *options,
			   row_list *rows)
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
		if (!sum->name || sum->kind == TREE_GROUP)
			sum->kind = nodes[i].kind;
		sum->name = tree_name(tree, &nodes[i]);
		sums[nodes[owner_of(tree, i)].name].self += nodes[i].self;
		if (nodes[i].kind == TREE_GROUP)
			sum->total += nodes[i].self;
		else if (!open[nodes[i].name]++)
			sum->total += nodes[i].total;
	}
	for (size_t i = 0; i < names; i++)
		if ((sums[i].self || sums[i].total) &&
		    (!options->match || strcasestr(sums[i].name, options->match)))
			vec_push(rows, sums[i]);
	vec_sort(rows, options->by_total ? compare_totals : compare_rows);
	SCOPED(ipc_deinit) struct ipc ipc = ipc_of(tree->measure.profile, options->no_inline);
	vec_each(row, rows)
		row->ipc = ipc_find(&ipc, row->name);
	return ipc.sums.count;
}

struct table {
	struct buf *out;
	int64_t whole;
	int width; // Of a value.
	bool as_time, with_ipc;
};

// Begins with the line that says what is shown.
static struct table start_table(const struct tree *tree, struct buf *out)
{
	struct table t = { out, tree->nodes.items[0].total, DURATION_WIDTH, tree->measure.as_time };
	if (!t.as_time)
		t.width = MAX(snprintf(NULL, 0, "%" PRId64, t.whole), 6);
	tree_append_summary(tree, out);
	buf_puts(out, "\n");
	return t;
}

static void append_share(const struct table *t, int64_t value)
{
	buf_printf(t->out, "%6.1f%% ", t->whole ? 100 * (double)value / (double)t->whole : 0);
	if (t->as_time)
		buf_printf(t->out, "%*s  ", t->width, units_duration(value).text);
	else
		buf_printf(t->out, "%*" PRId64 "  ", t->width, value);
}

static void append_rest(const struct table *t, int columns, size_t count)
{
	if (count)
		buf_printf(t->out, "%*sand %zu more\n", columns * (t->width + 10), "", count);
}

static void append_rows(const struct table *t, row_list *rows, size_t limit, bool with_self)
{
	size_t shown = limit ? MIN(limit, rows->count) : rows->count;
	for (size_t i = 0; i < shown; i++) {
		if (with_self)
			append_share(t, rows->items[i].self);
		append_share(t, rows->items[i].total);
		if (t->with_ipc && rows->items[i].ipc > 0)
			buf_printf(t->out, "%5.2f  ", rows->items[i].ipc);
		else if (t->with_ipc)
			buf_printf(t->out, "%5s  ", "");
		buf_printf(t->out, "%s\n", rows->items[i].name);
	}
	append_rest(t, 1 + with_self, rows->count - shown);
	vec_free(rows);
}

static void append_causes(const struct table *t, const struct tree *tree, size_t limit)
{
	SCOPED(causes_deinit) struct causes causes = causes_of(tree);
	buf_printf(t->out, "\n%*s  ", t->width + 8, "TOTAL");
	if (causes.blamed)
		buf_printf(t->out, "%*s  ", t->width + 8, "WAITING ON IT");
	buf_puts(t->out, "STACK\n");
	size_t shown = limit ? MIN(limit, causes.list.count) : causes.list.count;
	for (size_t i = 0; i < shown; i++) {
		append_share(t, causes.list.items[i].total);
		if (causes.blamed)
			append_share(t, causes.list.items[i].blamed);
		buf_printf(t->out, "%s\n", causes.list.items[i].name);
	}
	append_rest(t, 1 + causes.blamed, causes.list.count - shown);
}

bool top_write(const struct profile *profile, const struct output_options *options, struct buf *out,
	       struct error *err)
{
	SCOPED(tree_deinit) struct tree tree = { 0 };
	if (!tree_init(&tree, profile, options, 0, err))
		return false;
	if (!gpu_table_write(profile, options->rows, out, err))
		return false;
	struct table t = start_table(&tree, out);
	if (tree.nodes.count == 1)
		return true;

	SCOPED(arena_deinit) struct arena names = { 0 };
	row_list rows = { 0 };
	buf_printf(out, "\n%*s  PROCESS\n", t.width + 8, "TOTAL");
	list_processes(&tree, &names, &rows);
	append_rows(&t, &rows, options->group_by ? options->rows : MIN(options->rows, PROCESS_ROWS),
		    false);
	if (tree.measure.waits != WAIT_NO_EVENT)
		append_causes(&t, &tree, MIN(options->rows, PROCESS_ROWS));
	t.with_ipc = list_functions(&tree, options, &rows);
	buf_printf(out, "\n%*s  %*s  %sFUNCTION\n", t.width + 8, "SELF", t.width + 8, "TOTAL",
		   t.with_ipc ? "  IPC  " : "");
	append_rows(&t, &rows, options->rows, true);
	return true;
}

static void append_json_causes(struct buf *out, const struct tree *tree, size_t limit)
{
	SCOPED(causes_deinit) struct causes causes = causes_of(tree);
	buf_puts(out, ",\"stacks\":[");
	for (size_t i = 0; i < (limit ? MIN(limit, causes.list.count) : causes.list.count); i++) {
		buf_printf(out, "%s{\"name\":", i ? "," : "");
		text_append_json(out, causes.list.items[i].name);
		buf_printf(out, ",\"total\":%" PRId64 ",\"waiting_on_it\":%" PRId64 "}",
			   causes.list.items[i].total, causes.list.items[i].blamed);
	}
	buf_puts(out, "]");
}

static void append_json_rows(struct buf *out, const char *key, row_list *rows, size_t limit,
			     bool with_self)
{
	size_t shown = limit ? MIN(limit, rows->count) : rows->count;
	buf_printf(out, ",\"%s\":[", key);
	for (size_t i = 0; i < shown; i++) {
		buf_printf(out, "%s{\"name\":", i ? "," : "");
		text_append_json(out, rows->items[i].name);
		if (with_self)
			buf_printf(out, ",\"kind\":\"%s\",\"self\":%" PRId64,
				   calls_kind_name(rows->items[i].kind), rows->items[i].self);
		if (rows->items[i].ipc > 0)
			buf_printf(out, ",\"ipc\":%.4g", rows->items[i].ipc);
		buf_printf(out, ",\"total\":%" PRId64 "}", rows->items[i].total);
	}
	buf_printf(out, "],\"more_%s\":%zu", key, rows->count - shown);
	vec_free(rows);
}

bool top_write_tree_json(const struct tree *tree, const struct output_options *options,
			 struct buf *out, struct error *err)
{
	const struct profile *profile = tree->measure.profile;
	buf_puts(out, "{");
	quality_write_json(&tree->measure, true, out);
	if (profile->end)
		buf_printf(out, ",\"start\":%" PRId64 ",\"end\":%" PRId64, profile->start,
			   profile->end);
	if (!gpu_table_write_json(profile, options->rows, out, err))
		return false;
	SCOPED(arena_deinit) struct arena names = { 0 };
	row_list rows = { 0 };
	list_processes(tree, &names, &rows);
	append_json_rows(out, "processes", &rows, options->rows, false);
	if (tree->measure.waits != WAIT_NO_EVENT)
		append_json_causes(out, tree, options->rows);
	list_functions(tree, options, &rows);
	append_json_rows(out, "functions", &rows, options->rows, true);
	buf_puts(out, "}\n");
	return true;
}

bool top_write_json(const struct profile *profile, const struct output_options *options,
		    struct buf *out, struct error *err)
{
	SCOPED(tree_deinit) struct tree tree = { 0 };
	return tree_init(&tree, profile, options, 0, err) &&
	       top_write_tree_json(&tree, options, out, err);
}

static void append_calls(const struct table *t, const char *heading, const call_list *calls,
			 size_t limit)
{
	row_list rows = { 0 };
	vec_each(call, calls)
		vec_push(&rows, (struct row){ call->name, .total = call->total });
	if (rows.count)
		buf_printf(t->out, "\n%*s  %s\n", t->width + 8, "TOTAL", heading);
	append_rows(t, &rows, limit, false);
}

// A name must be exact, so the likeliest that was meant is offered.
static bool fail_for_name(const struct tree *tree, const char *name, struct error *err)
{
	row_list rows = { 0 };
	list_functions(tree, &(struct output_options){ .match = name, .by_total = true }, &rows);
	error_format(err, ENOENT, "no sample has the function \"%.128s\"%s%.256s%s", name,
		     rows.count ? "; did you mean \"" : "", rows.count ? rows.items[0].name : "",
		     rows.count ? "\"?" : "");
	vec_free(&rows);
	return false;
}

bool calls_write(const struct profile *profile, const struct output_options *options,
		 struct buf *out, struct error *err)
{
	SCOPED(tree_deinit) struct tree tree = { 0 };
	if (!tree_init(&tree, profile, options, 0, err))
		return false;
	SCOPED(calls_deinit) struct calls calls = calls_of(&tree, options->function);
	if (!calls.outermost.count && tree.nodes.count > 1)
		return fail_for_name(&tree, options->function, err);
	struct table t = start_table(&tree, out);
	if (!calls.outermost.count)
		return true;
	buf_printf(out, "\n%*s  %*s  FUNCTION\n", t.width + 8, "SELF", t.width + 8, "TOTAL");
	append_share(&t, calls.self);
	append_share(&t, calls.function.total);
	buf_printf(out, "%s%s\n", calls.function.name, calls.recursive ? "  (recursive)" : "");
	append_calls(&t, "CALLER", &calls.callers, options->rows);
	append_calls(&t, "CALLEE", &calls.callees, options->rows);
	return true;
}

bool calls_write_json(const struct profile *profile, const struct output_options *options,
		      struct buf *out, struct error *err)
{
	SCOPED(tree_deinit) struct tree tree = { 0 };
	if (!tree_init(&tree, profile, options, 0, err))
		return false;
	SCOPED(calls_deinit) struct calls calls = calls_of(&tree, options->function);
	buf_puts(out, "{");
	quality_write_json(&tree.measure, true, out);
	calls_append_json(&calls, options->rows, out);
	buf_puts(out, "}\n");
	return true;
}
