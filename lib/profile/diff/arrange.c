// Puts the shared tree in order, and adds up its nodes and functions.
#include "profile/diff/state.h"

#define COMM_BYTES 15 // The kernel cuts a process's name to this.
// A fleet's nodes and cells are far apart in memory, so loops fetch what they need this much later.
#define AHEAD ((size_t)16)

static uint32_t node_ahead(const diff_cell_list *cells, size_t at)
{
	return cells->items[MIN(at, cells->count - 1)].node;
}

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

static void renumber_cells(struct diff *diff, const uint32_t *places)
{
	each_side(side)
	{
		vec_each(cell, &diff->inputs[side].by_replica)
			cell->node = places[cell->node];
		vec_each(cell, &diff->inputs[side].by_slice)
			cell->node = places[cell->node];
	}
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
	renumber_cells(diff, places);
}

static int compare_nodes(const void *left, const void *right, void *context)
{
	const struct diff *diff = context;
	const struct diff_node *a = &diff->nodes.items[*(const uint32_t *)left];
	const struct diff_node *b = &diff->nodes.items[*(const uint32_t *)right];
	return strcmp(diff_name(diff, a->function), diff_name(diff, b->function));
}

// The nodes but the root, by parent and then by name. The caller frees it.
static uint32_t *siblings_in_order(struct diff *diff)
{
	size_t count = diff->nodes.count;
	const struct diff_node *nodes = diff->nodes.items;
	SCOPED(mem_release) uint32_t *ends = mem_zeroed(count + 1, sizeof(*ends));
	uint32_t *order = mem_zeroed(count, sizeof(*order));
	for (size_t i = 1; i < count; i++)
		ends[nodes[i].parent + 1]++;
	for (size_t i = 1; i < count; i++)
		ends[i] += ends[i - 1];
	for (uint32_t i = 1; i < count; i++)
		order[1 + ends[nodes[i].parent]++] = i;
	for (size_t i = 0, first = 0; i < count; first = ends[i++])
		if (ends[i] - first > 1)
			qsort_r(order + 1 + first, ends[i] - first, sizeof(*order), compare_nodes,
				diff);
	return order;
}

// In place, since they can be most of a query's memory.
static void move_nodes(struct diff_node *nodes, uint32_t *places, size_t count)
{
	// Each swap settles one node. In rounds, no swap has to wait for the one before.
	for (bool swapped = true; swapped;) {
		swapped = false;
		for (uint32_t i = 0; i < count; i++) {
			uint32_t to = places[i], later = places[MIN(i + AHEAD, count - 1)];
			if (to == i)
				continue;
			__builtin_prefetch(&nodes[later]);
			__builtin_prefetch(&nodes[later].depth);
			__builtin_prefetch(&places[later]);
			swapped = true;
			struct diff_node other = nodes[to];
			nodes[to] = nodes[i];
			nodes[i] = other;
			places[i] = places[to];
			places[to] = to;
		}
	}
}

static void sort_nodes(struct diff *diff)
{
	size_t count = diff->nodes.count;
	struct diff_node *nodes = diff->nodes.items;
	SCOPED(mem_release) uint32_t *order = siblings_in_order(diff);
	SCOPED(mem_release) uint32_t *sizes = mem_zeroed(count, sizeof(*sizes));
	for (uint32_t i = (uint32_t)count; i--;) {
		sizes[i]++;
		sizes[nodes[i].parent] += i ? sizes[i] : 0;
	}
	// A parent is older than its children, so it has its place before they need it.
	SCOPED(mem_release) uint32_t *places = mem_zeroed(count, sizeof(*places));
	for (size_t i = 1; i < count; i++) {
		uint32_t at = order[i], sibling = order[i - 1];
		places[at] = sibling && nodes[sibling].parent == nodes[at].parent
				     ? places[sibling] + sizes[sibling]
				     : places[nodes[at].parent] + 1;
	}
	for (size_t i = 0; i < count; i++) {
		nodes[i].parent = places[nodes[i].parent];
		nodes[i].end = places[i] + sizes[i];
	}
	renumber_cells(diff, places);
	move_nodes(nodes, places, count);
}

void diff_pack_cells(const struct diff *diff, diff_cell_list *cells, size_t first)
{
	if (cells->count == first)
		return;
	SCOPED(mem_release) uint32_t *ends = mem_zeroed(diff->nodes.count + 1, sizeof(*ends));
	SCOPED(mem_release)
	struct diff_cell *sorted = mem_zeroed(cells->count - first, sizeof(*sorted));
	for (size_t i = first; i < cells->count; i++) {
		__builtin_prefetch(&ends[node_ahead(cells, i + 2 * AHEAD) + 1]);
		ends[cells->items[i].node + 1]++;
	}
	for (size_t i = 1; i < diff->nodes.count; i++)
		ends[i] += ends[i - 1];
	for (size_t i = first; i < cells->count; i++) {
		__builtin_prefetch(&ends[node_ahead(cells, i + 2 * AHEAD)]);
		__builtin_prefetch(&sorted[ends[node_ahead(cells, i + AHEAD)]]);
		sorted[ends[cells->items[i].node]++] = cells->items[i];
	}

	size_t kept = first, latest[DIFF_MAX_REPLICAS + DIFF_MAX_SLICES] = { 0 }; // From 1.
	for (const struct diff_cell *cell = sorted; cell < sorted + cells->count - first; cell++) {
		size_t *at = &latest[cell->place];
		if (*at && cells->items[*at - 1].node == cell->node) {
			cells->items[*at - 1].weight += cell->weight;
		} else {
			cells->items[kept] = *cell;
			*at = ++kept;
		}
	}
	cells->items = mem_resize(cells->items, kept, sizeof(*sorted));
	cells->count = cells->capacity = kept;
}

static void gather_cells(struct diff *diff)
{
	struct diff_input *before = &diff->inputs[DIFF_BEFORE], *after = &diff->inputs[DIFF_AFTER];
	diff_cell_list *lists[] = { &before->by_replica, &before->by_slice, &after->by_replica,
				    &after->by_slice };
	// One more node at the end closes the last one's cells.
	vec_push(&diff->nodes, (struct diff_node){ 0 });
	struct diff_node *nodes = diff->nodes.items;
	size_t count = --diff->nodes.count;
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		vec_each(cell, lists[i])
			nodes[cell->node].first_cell++;
	for (size_t i = 1; i <= count; i++)
		nodes[i].first_cell += nodes[i - 1].first_cell;
	vec_reserve(&diff->cells, nodes[count].first_cell);
	diff->cells.count = nodes[count].first_cell;
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		for (size_t at = 0; at < lists[i]->count; at++) {
			struct diff_cell *cell = &lists[i]->items[at];
			__builtin_prefetch(&nodes[node_ahead(lists[i], at + 2 * AHEAD)].first_cell);
			uint32_t later = nodes[node_ahead(lists[i], at + AHEAD)].first_cell;
			__builtin_prefetch(&diff->cells.items[later - !!later]);
			// A side has only as many slices as its run with the fewest.
			cell->place = MIN(cell->place,
					  DIFF_MAX_REPLICAS + diff->inputs[cell->side].slices - 1);
			diff->cells.items[--nodes[cell->node].first_cell] = *cell;
		}
		vec_free(lists[i]);
	}
}

static void link_nodes(struct diff *diff)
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
	}
}

void diff_add_up(struct diff *diff)
{
	struct diff_node *nodes = diff->nodes.items;
	vec_each(node, &diff->nodes)
		each_side(side) node->total[side] = 0;
	vec_each(function, &diff->functions)
		each_side(side) function->self[side] = function->self_variance[side] =
			function->total[side] = 0;
	for (uint32_t i = (uint32_t)diff->nodes.count - 1; i; i--) {
		struct diff_node *node = &nodes[i];
		struct diff_function *function = &diff->functions.items[node->function];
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
	sort_nodes(diff);
	gather_cells(diff);
	link_nodes(diff);
	diff_add_up(diff);
}
