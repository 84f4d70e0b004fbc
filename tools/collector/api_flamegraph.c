// The call tree as the page draws it, with what is missing from it.
#include <inttypes.h>

#include "base/rank.h"
#include "base/text.h"
#include "profile/calls.h"
#include "profile/gpu_table.h"
#include "profile/quality.h"
#include "profile/tree.h"
#include "tools/collector/api.h"
#include "tools/collector/json.h"
#include "tools/collector/query.h"

#define DEFAULT_NODES 100000
#define MAX_NODES 1000000
#define MAX_LISTED 20 // Of workloads.

// Whether it only stands for callees that the store has left out.
static bool is_rest(const struct tree *tree, const struct tree_node *node)
{
	return node->kind == FRAME_MARKER && strcmp(tree_name(tree, node), QUERY_NARROW) == 0;
}

// Nodes no wider than this are left out, so that no more than `limit` remain.
static int64_t cutoff(const struct tree *tree, size_t limit)
{
	if (tree->nodes.count <= limit)
		return 0;
	SCOPED(mem_release) int64_t *totals = mem_zeroed(tree->nodes.count, sizeof(*totals));
	for (size_t i = 0; i < tree->nodes.count; i++)
		totals[i] = is_rest(tree, &tree->nodes.items[i]) ? 0 : tree->nodes.items[i].total;
	int64_t least = rank_from_top(totals, tree->nodes.count, limit);
	return MAX(least, 0);
}

static void write_nodes(const struct tree *tree, const struct store_widest *widest, struct buf *out)
{
	// A name's place in the reply's list, from 1.
	SCOPED(mem_release)
	uint32_t *places = mem_zeroed(tree->names.entries.count, sizeof(*places));
	SCOPED(buf_deinit) struct buf names = { 0 };
	uint32_t name_count = 0;
	int64_t least = cutoff(tree, widest->max_nodes), hidden = widest->hidden_nodes;
	least = MAX(least, widest->least);
	int open_depth = 0; // The deepest that a node can be and have its parent in the reply.
	buf_puts(out, ",\"nodes\":[");
	vec_each(node, &tree->nodes) {
		if (is_rest(tree, node))
			continue;
		if (node->depth > open_depth || (node->depth && node->total <= least)) {
			open_depth = MIN(open_depth, node->depth);
			hidden++;
			continue;
		}
		open_depth = node->depth + 1;
		if (!places[node->name]) {
			places[node->name] = ++name_count;
			json_next(&names);
			text_append_json(&names, tree_name(tree, node));
		}
		json_node(out, node->depth, places[node->name] - 1, calls_kind_name(node->kind),
			  node->total, node->self);
	}
	buf_printf(out, "],\"names\":[%s]", buf_text(&names));
	json_whole(out, "hidden_nodes", hidden);
}

static bool answer(struct query *query, struct server_reply *reply, struct error *err)
{
	struct output_options options = { .event = query_text(query, "event"),
					  .value = "period",
					  .group_by = query_text(query, "group_by"),
					  .usual_event = view_usual_event(&query->view) };
	int64_t limit = DEFAULT_NODES;
	if (!query_switch(query, "no_inline", &options.no_inline, err) ||
	    !query_count(query, "max_nodes", MAX_NODES, &limit, err))
		return false;
	query->view.drop_times = query->view.drop_series = true;
	query->keep = options.group_by ? options.group_by : "";
	struct store_widest widest = { (size_t)limit, &options, options.no_inline };
	SCOPED(profile_release) struct profile *profile = query_merge_at_most(query, &widest, err);
	SCOPED(tree_deinit) struct tree tree = { 0 };
	if (!profile || !tree_init(&tree, profile, &options, 0, err))
		return false;

	struct buf *out = &reply->body;
	buf_puts(out, "{");
	struct quality_stacks known = { widest.cut_weight, widest.unnamed_weight };
	quality_write_json_with(&tree.measure, widest.applied ? &known : NULL, out);
	if (!gpu_table_write_json(profile, MAX_LISTED, out, err))
		return false;
	write_nodes(&tree, &widest, out);
	buf_puts(out, "}\n");
	return true;
}

void api_flamegraph(void *context, const struct server_request *request, struct server_reply *reply)
{
	query_serve(context, request, reply,
		    (const char *[]){ "since", "until", "select", "name", "event", "group_by",
				      "no_inline", "max_nodes", "min_wait", "while_waiting_in",
				      QUERY_GPU_PARAMETERS, NULL },
		    answer);
}
