// The call tree as the page draws it, with what is missing from it.
#include <inttypes.h>

#include "base/text.h"
#include "profile/gpu_table.h"
#include "profile/tree.h"
#include "tools/collector/api.h"
#include "tools/collector/json.h"
#include "tools/collector/query.h"

#define DEFAULT_NODES 100000
#define MAX_NODES 1000000
#define MAX_LISTED 20 // Of notices, kinds of loss, reasons for gaps, and workloads.

static const char *kind_name(uint8_t kind)
{
	static const char *const names[] = {
		"native", "kernel", "marker", "jit", "python", "java"
	};
	return kind == TREE_GROUP ? "group" : names[kind < ARRAY_SIZE(names) ? kind : 0];
}

static int compare_descending(const void *left, const void *right)
{
	const int64_t *a = left, *b = right;
	return COMPARE(*b, *a);
}

// Nodes no wider than this are left out, so that no more than `limit` remain.
static int64_t cutoff(const struct tree *tree, size_t limit)
{
	if (tree->nodes.count <= limit)
		return 0;
	SCOPED(mem_release) int64_t *totals = mem_zeroed(tree->nodes.count, sizeof(*totals));
	for (size_t i = 0; i < tree->nodes.count; i++)
		totals[i] = tree->nodes.items[i].total;
	qsort(totals, tree->nodes.count, sizeof(*totals), compare_descending);
	return MAX(totals[limit], 0);
}

static void write_nodes(const struct tree *tree, size_t limit, struct buf *out)
{
	// A name's place in the reply's list, from 1.
	SCOPED(mem_release)
	uint32_t *places = mem_zeroed(tree->names.entries.count, sizeof(*places));
	SCOPED(buf_deinit) struct buf names = { 0 };
	uint32_t name_count = 0;
	int64_t least = cutoff(tree, limit), hidden = 0;
	int open_depth = 0; // The deepest that a node can be and have its parent in the reply.
	buf_puts(out, ",\"nodes\":[");
	vec_each(node, &tree->nodes) {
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
		json_next(out);
		buf_printf(out, "[%u,%" PRIu32 ",\"%s\",%" PRId64 ",%" PRId64 "]", node->depth,
			   places[node->name] - 1, kind_name(node->kind), node->total, node->self);
	}
	buf_printf(out, "],\"names\":[%s]", buf_text(&names));
	json_whole(out, "hidden_nodes", hidden);
}

static void write_sample_totals(const struct measure *measure, struct buf *out)
{
	const struct profile *profile = measure->profile;
	SCOPED(mem_release) bool *is_cut = mem_zeroed(profile->stacks.count, sizeof(*is_cut));
	for (size_t i = 1; i < profile->stacks.count; i++) {
		const struct profile_stack *stack = &profile->stacks.items[i];
		const struct profile_frame *frame = &profile->frames.items[stack->frame];
		const char *name =
			profile_text(profile, profile->functions.items[frame->function].name);
		is_cut[i] = is_cut[stack->parent] ||
			    (frame->kind == FRAME_MARKER && text_starts_with(name, "[truncated"));
	}
	int64_t samples = 0, cut = 0, unnamed = 0;
	vec_each(sample, &profile->samples) {
		if (!measure->shown[sample->event])
			continue;
		uint32_t leaf = profile->stacks.items[sample->stack].frame;
		total_add_count(&samples, sample->count);
		total_add(&cut, is_cut[sample->stack] ? sample->weight : 0);
		total_add(&unnamed, profile->frames.items[leaf].function ? 0 : sample->weight);
	}
	json_whole(out, "samples", samples);
	json_whole(out, "cut_weight", cut);
	json_whole(out, "unnamed_weight", unnamed);
}

// The time that was not recorded, by reason.
static void write_gaps(const struct profile *profile, struct buf *out)
{
	uint32_t reasons[MAX_LISTED];
	int64_t times[MAX_LISTED] = { 0 };
	size_t count = 0;
	vec_each(gap, &profile->gaps) {
		size_t at = 0;
		while (at < count && reasons[at] != gap->name)
			at++;
		if (at == MAX_LISTED)
			continue;
		count = MAX(count, at + 1);
		reasons[at] = gap->name;
		total_add(&times[at], MAX(gap->end - gap->start, 0));
	}
	buf_puts(out, ",\"gaps\":{");
	for (size_t i = 0; i < count; i++)
		json_whole(out, profile_text(profile, reasons[i]), times[i]);
	buf_puts(out, "}");
}

static void write_shortfalls(const struct profile *profile, struct buf *out)
{
	write_gaps(profile, out);
	buf_puts(out, ",\"losses\":{");
	for (size_t i = 0; i < MIN(profile->losses.count, MAX_LISTED); i++)
		json_whole(out, profile_text(profile, profile->losses.items[i].name),
			   (int64_t)MIN(profile->losses.items[i].count, INT64_MAX));
	buf_puts(out, "},\"notices\":[");
	for (size_t i = 0; i < MIN(profile->notices.count, MAX_LISTED); i++) {
		json_next(out);
		text_append_json(out, profile_text(profile, profile->notices.items[i]));
	}
	buf_puts(out, "]");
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
	SCOPED(profile_release) struct profile *profile = query_merge(query, err);
	SCOPED(tree_deinit) struct tree tree = { 0 };
	if (!profile || !tree_init(&tree, profile, &options, 0, err))
		return false;

	struct buf *out = &reply->body;
	buf_puts(out, "{");
	json_text(out, "event", tree.measure.event);
	json_text(out, "unit", tree.measure.unit);
	write_sample_totals(&tree.measure, out);
	write_shortfalls(profile, out);
	if (!gpu_table_write_json(profile, MAX_LISTED, out, err))
		return false;
	write_nodes(&tree, (size_t)limit, out);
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
