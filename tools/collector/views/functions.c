// The views that are read off a call tree: top, calls and inverted.
#include <errno.h>

#include "base/text.h"
#include "profile/gpu_table.h"
#include "profile/quality.h"
#include "tools/collector/query.h"
#include "tools/collector/views/branches.h"
#include "tools/collector/views/views.h"

#define USUAL_ROWS 100
#define MAX_ROWS 10000
#define USUAL_NODES 100000
#define MAX_NODES 1000000

#define TREE_PARAMETERS                                                          \
	VIEWS_PARAMETERS, "event", "value", "group_by", "no_inline", "min_wait", \
		"while_waiting_in", QUERY_GPU_PARAMETERS

// Fills in the options that all three have. NULL means *err is set.
static struct profile *merge_stacks(struct query *query, struct output_options *options,
				    struct error *err)
{
	const char *value = query_text(query, "value");
	int64_t rows = USUAL_ROWS;
	if (!query_switch(query, "no_inline", &options->no_inline, err) ||
	    !query_count(query, "limit", MAX_ROWS, &rows, err))
		return NULL;
	options->event = query_text(query, "event");
	options->value = value ? value : "period";
	options->group_by = query_text(query, "group_by");
	options->usual_event = view_usual_event(&query->view);
	options->rows = (size_t)rows;
	query->keep = options->group_by ? options->group_by : "";
	query->view.drop_times = query->view.drop_series = true;
	return query_merge(query, err);
}

// The profile can take no more stacks afterwards: their index makes room for the tree.
static bool build_tree(const struct query *query, struct profile *profile,
		       const struct output_options *options, unsigned flags, struct tree *tree,
		       struct error *err)
{
	map_deinit(&profile->index.stacks);
	size_t memory = (size_t)query->collector->query_memory;
	if (tree_init_within(tree, profile, options, flags | TREE_UNMERGED,
			     memory - MIN(profile_bytes(profile), memory), err))
		return query_check(query, 0, err);
	// The query's own message names the flag.
	return err->code == EFBIG && query_check(query, SIZE_MAX, err);
}

static bool answer_top(struct query *query, struct server_reply *reply, struct error *err)
{
	const char *sort = query_text(query, "sort");
	struct output_options options = { .match = query_text(query, "match"),
					  .by_total = sort && strcmp(sort, "total") == 0 };
	if (sort && !options.by_total && strcmp(sort, "self") != 0)
		return error_set(err, EINVAL, "sort: \"%.64s\" is neither self nor total", sort);
	SCOPED(profile_release) struct profile *profile = merge_stacks(query, &options, err);
	SCOPED(tree_deinit) struct tree tree = { 0 };
	return profile && build_tree(query, profile, &options, 0, &tree, err) &&
	       top_write_tree_json(&tree, &options, &reply->body, err) &&
	       query_check(query, reply->body.size, err);
}

static bool answer_calls(struct query *query, struct server_reply *reply, struct error *err)
{
	const char *function = query_text(query, "function");
	if (!function || !text_is_clean(function, strlen(function)))
		return error_set(err, EINVAL, "function: give a function's name, as top lists it");
	int64_t nodes = 0;
	if (!query_count(query, "max_nodes", MAX_NODES, &nodes, err))
		return false;
	struct output_options options = { .function = function };
	SCOPED(profile_release) struct profile *profile = merge_stacks(query, &options, err);
	SCOPED(tree_deinit) struct tree tree = { 0 };
	if (!profile || !build_tree(query, profile, &options, TREE_ONLY_FUNCTION, &tree, err))
		return false;
	SCOPED(calls_deinit) struct calls calls = calls_of(&tree, function);

	struct buf *out = &reply->body;
	buf_puts(out, "{");
	quality_write_json(&tree.measure, true, out);
	calls_append_json(&calls, options.rows, out);
	if (nodes) {
		buf_puts(out, ",\"caller_tree\":{");
		branches_write_callers(&tree, &calls, (size_t)nodes, out);
		buf_puts(out, "},\"callee_tree\":{");
		branches_write_callees(&tree, &calls, (size_t)nodes, out);
		buf_puts(out, "}");
	}
	buf_puts(out, "}\n");
	return query_check(query, out->size, err);
}

static bool answer_inverted(struct query *query, struct server_reply *reply, struct error *err)
{
	int64_t nodes = USUAL_NODES;
	if (!query_count(query, "max_nodes", MAX_NODES, &nodes, err))
		return false;
	struct output_options options = { 0 };
	SCOPED(profile_release) struct profile *profile = merge_stacks(query, &options, err);
	SCOPED(tree_deinit) struct tree tree = { 0 };
	if (!profile || !build_tree(query, profile, &options, 0, &tree, err))
		return false;

	struct buf *out = &reply->body;
	buf_puts(out, "{");
	quality_write_json(&tree.measure, true, out);
	if (!gpu_table_write_json(profile, QUALITY_MAX_LISTED, out, err))
		return false;
	branches_write_inverted(&tree, (size_t)nodes, out);
	buf_puts(out, "}\n");
	return query_check(query, out->size, err);
}

void views_top(void *context, const struct server_request *request, struct server_reply *reply)
{
	query_serve(context, request, reply,
		    (const char *[]){ TREE_PARAMETERS, "sort", "match", "limit", NULL },
		    answer_top);
}

void views_calls(void *context, const struct server_request *request, struct server_reply *reply)
{
	query_serve(context, request, reply,
		    (const char *[]){ TREE_PARAMETERS, "function", "limit", "max_nodes", NULL },
		    answer_calls);
}

void views_inverted(void *context, const struct server_request *request, struct server_reply *reply)
{
	query_serve(context, request, reply, (const char *[]){ TREE_PARAMETERS, "max_nodes", NULL },
		    answer_inverted);
}
