// Puts the shared tree in order, and adds up its nodes and functions.
#include "profile/diff/state.h"

#define COMM_BYTES 15 // The kernel cuts a process's name to this.

// The heaviest process of a side, if the other side lacks it; or else 0.
static uint32_t lone_process(const struct diff *diff, enum diff_side side)
{
	SCOPED(mem_release) uint32_t *processes = mem_zeroed(diff->nodes.count, sizeof(*processes));
	SCOPED(mem_release)
	double(*weights)[DIFF_SIDES] = mem_zeroed(diff->functions.count, sizeof(*weights));
	uint32_t best = 0;
	for (size_t i = 1; i < diff->nodes.count; i++) {
		const struct diff_node *node = &diff->nodes.items[i];
		bool is_process = diff->functions.items[node->function].kind == DIFF_PROCESS;
		uint32_t process = is_process ? node->function : processes[node->parent];
		processes[i] = process;
		each_side(each) weights[process][each] += node->self[each];
		best = weights[process][side] > weights[best][side] ? process : best;
	}
	return weights[best][!side] > 0 ? 0 : best;
}

// The function that stands for a program's own unnamed code, or 0.
static uint32_t unnamed_code(const struct diff *diff, uint32_t process)
{
	const char *program = diff_name(diff, process);
	size_t length = strlen(program);
	for (uint32_t i = 1; i < diff->functions.count; i++) {
		const char *name = diff_name(diff, i);
		if (*name == '[' && strncmp(name + 1, program, length) == 0 &&
		    (length == COMM_BYTES || strcmp(name + 1 + length, "]") == 0))
			return i;
	}
	return 0;
}

// Two builds of a program often have two names, as ./old and ./new do.
static void join_programs(struct diff *diff)
{
	uint32_t old = lone_process(diff, DIFF_BEFORE), new = lone_process(diff, DIFF_AFTER);
	if (!old || !new)
		return;
	diff_notice(diff, "the process %.64s is compared with %.64s", diff_name(diff, old),
		    diff_name(diff, new));
	uint32_t old_code = unnamed_code(diff, old), new_code = unnamed_code(diff, new);
	size_t count = diff->nodes.count;
	SCOPED(mem_release) struct diff_node *nodes = diff->nodes.items;
	SCOPED(mem_release) uint32_t *places = mem_zeroed(count, sizeof(*places));
	memset(&diff->nodes, 0, sizeof(diff->nodes));
	map_deinit(&diff->children);
	vec_push(&diff->nodes, nodes[0]);
	for (size_t i = 1; i < count; i++) {
		uint32_t function = nodes[i].function;
		function = function == old		     ? new
			   : function == old_code &&new_code ? new_code
							     : function;
		places[i] = diff_child(diff, places[nodes[i].parent], function);
		each_side(side)
		{
			diff->nodes.items[places[i]].self[side] += nodes[i].self[side];
			diff->nodes.items[places[i]].variance[side] += nodes[i].variance[side];
		}
	}
	vec_each(cell, &diff->cells)
		cell->node = places[cell->node];
}

static int compare_nodes(const void *left, const void *right, void *context)
{
	const struct diff *diff = context;
	const struct diff_node *a = &diff->nodes.items[*(const uint32_t *)left];
	const struct diff_node *b = &diff->nodes.items[*(const uint32_t *)right];
	return a->parent != b->parent
		       ? COMPARE(a->parent, b->parent)
		       : strcmp(diff_name(diff, a->function), diff_name(diff, b->function));
}

// Returns each node's new place.
static uint32_t *sort_nodes(struct diff *diff)
{
	size_t count = diff->nodes.count;
	struct diff_node *nodes = diff->nodes.items;
	SCOPED(mem_release) uint32_t *order = mem_zeroed(count, sizeof(*order));
	SCOPED(mem_release) uint32_t *sizes = mem_zeroed(count, sizeof(*sizes));
	for (uint32_t i = (uint32_t)count; i--;) {
		order[i] = i;
		sizes[i]++;
		sizes[nodes[i].parent] += i ? sizes[i] : 0;
	}
	// A parent is older than its children, so it has its place before they need it.
	qsort_r(order + 1, count - 1, sizeof(*order), compare_nodes, diff);
	uint32_t *places = mem_zeroed(count, sizeof(*places));
	for (size_t i = 1; i < count; i++) {
		uint32_t at = order[i], sibling = order[i - 1];
		places[at] = sibling && nodes[sibling].parent == nodes[at].parent
				     ? places[sibling] + sizes[sibling]
				     : places[nodes[at].parent] + 1;
	}
	// One more at the end closes the last node's cells.
	struct diff_node *sorted = mem_zeroed(count + 1, sizeof(*sorted));
	for (size_t i = 0; i < count; i++) {
		sorted[places[i]] = nodes[i];
		sorted[places[i]].parent = places[nodes[i].parent];
		sorted[places[i]].end = places[i] + sizes[i];
	}
	free(nodes);
	diff->nodes.items = sorted;
	diff->nodes.capacity = count + 1;
	return places;
}

static void sort_cells(struct diff *diff, const uint32_t *places)
{
	struct diff_node *nodes = diff->nodes.items;
	vec_each(cell, &diff->cells) {
		cell->node = places[cell->node];
		nodes[cell->node].first_cell++;
	}
	for (size_t i = 1; i <= diff->nodes.count; i++)
		nodes[i].first_cell += nodes[i - 1].first_cell;
	struct diff_cell *sorted = mem_zeroed(diff->cells.count + 1, sizeof(*sorted));
	vec_each(cell, &diff->cells)
		sorted[--nodes[cell->node].first_cell] = *cell;
	free(diff->cells.items);
	diff->cells.items = sorted;
	diff->cells.capacity = diff->cells.count + 1;
}

static void add_up(struct diff *diff)
{
	struct diff_node *nodes = diff->nodes.items;
	// For each function: where its last outermost node ends, and its number as a process.
	SCOPED(mem_release) uint32_t *ends = mem_zeroed(diff->functions.count, sizeof(*ends));
	SCOPED(mem_release) uint32_t *numbers = mem_zeroed(diff->functions.count, sizeof(*numbers));
	for (uint32_t i = 1; i < diff->nodes.count; i++) {
		struct diff_node *node = &nodes[i];
		uint32_t function = node->function;
		if (diff->functions.items[function].kind == DIFF_PROCESS && !numbers[function])
			numbers[function] = ++diff->processes;
		node->process = numbers[function] ? numbers[function] : nodes[node->parent].process;
		node->depth = nodes[node->parent].depth + 1;
		node->outermost = i >= ends[function];
		ends[function] = MAX(ends[function], node->end);
	}
	for (uint32_t i = (uint32_t)diff->nodes.count - 1; i; i--) {
		struct diff_node *node = &nodes[i];
		struct diff_function *function = &diff->functions.items[node->function];
		node->next = function->first;
		function->first = i;
		each_side(side)
		{
			node->total[side] += node->self[side];
			nodes[node->parent].total[side] += node->total[side];
			function->self[side] += node->self[side];
			function->self_variance[side] += node->variance[side];
			function->total[side] += node->outermost ? node->total[side] : 0;
		}
	}
}

void diff_arrange(struct diff *diff)
{
	join_programs(diff);
	map_deinit(&diff->children);
	SCOPED(mem_release) uint32_t *places = sort_nodes(diff);
	sort_cells(diff, places);
	add_up(diff);
}
