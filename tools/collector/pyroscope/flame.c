// SelectMergeStacktraces: the call tree as rows of bars.
#include <errno.h>

#include "profile/tree.h"
#include "tools/collector/pyroscope/call.h"
#include "tools/collector/pyroscope/handlers.h"

#define USUAL_NODES 8192
#define MAX_NODES 1000000
#define ROOT_NAME "total"
#define NARROW_NAME "other"

struct row {
	VEC(int64_t) values;
	int64_t end; // Of its last bar.
	// That bar's callees so far end at `next`, and those left out add up to `narrow`.
	int64_t next, narrow;
};

struct drawing {
	VEC(struct row) rows;
	struct strtab names;
	int64_t max_self;
};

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
	return totals[limit];
}

// A bar's own weight lies to the left of its callees.
static void draw(struct drawing *d, size_t depth, const char *name, int64_t total, int64_t self)
{
	if (depth == d->rows.count)
		vec_push(&d->rows, (struct row){ 0 });
	struct row *row = &d->rows.items[depth];
	int64_t start = depth ? row[-1].next : 0;
	if (depth)
		row[-1].next += total;
	vec_push(&row->values, start - row->end);
	vec_push(&row->values, total);
	vec_push(&row->values, self);
	vec_push(&row->values, strtab_add(&d->names, name, strlen(name)));
	row->end = start + total;
	row->next = start + self;
	d->max_self = MAX(d->max_self, self);
}

// The last bars of the rows from `depth` down get no more callees.
static void close_bars(struct drawing *d, size_t *open, size_t depth)
{
	for (; *open > depth; --*open) {
		int64_t narrow = d->rows.items[*open - 1].narrow;
		d->rows.items[*open - 1].narrow = 0;
		if (narrow)
			draw(d, *open, NARROW_NAME, narrow, narrow);
	}
}

static void draw_tree(struct drawing *d, const struct tree *tree, size_t limit)
{
	int64_t least = cutoff(tree, limit);
	size_t open = 0; // Rows whose last bar is on the path to the node at hand.
	vec_each(node, &tree->nodes) {
		if (node->depth > open)
			continue;
		close_bars(d, &open, node->depth);
		const char *name = open ? tree_name(tree, node) : ROOT_NAME;
		if (open && (node->total <= least || strcmp(name, QUERY_NARROW) == 0))
			d->rows.items[open - 1].narrow += node->total;
		else
			draw(d, open++, name, node->total, node->self);
	}
	close_bars(d, &open, 0);
}

static Querier__Flame *flame_of(struct call *call, const struct tree *tree, size_t limit)
{
	struct arena *arena = &call->store.arena;
	struct drawing d = { 0 };
	draw_tree(&d, tree, limit);
	Querier__Flame *flame = message_create(arena, &querier__flame__descriptor);
	flame->total = tree->nodes.items[0].total;
	flame->maxself = d.max_self;
	message_reserve(arena, flame, names, d.names.entries.count);
	vec_each(name, &d.names.entries)
		message_add(flame, names, call_text(call, name->data));
	message_reserve(arena, flame, levels, d.rows.count);
	vec_each(row, &d.rows) {
		Querier__Level *level = message_create(arena, &querier__level__descriptor);
		level->n_values = row->values.count;
		level->values =
			arena_copy(arena, row->values.items, row->values.count * sizeof(int64_t));
		message_add(flame, levels, level);
		vec_free(&row->values);
	}
	vec_free(&d.rows);
	strtab_deinit(&d.names);
	return flame;
}

static bool check_features(const Querier__FlameRequest *in, struct error *err)
{
	if (in->format != 0 && in->format != 1)
		return error_set(
			err, ENOTSUP,
			"this call gives only flame graphs; /api/v1/profile has other formats");
	if (in->n_profileidselector || in->n_traceidselector || in->n_spanselector)
		return error_set(err, ENOTSUP,
				 "this server keeps no ids of profiles, traces or spans");
	return call_check_stacks(in->stacktraceselector, err);
}

static const void *answer(struct call *call, const void *message, struct error *err)
{
	const Querier__FlameRequest *in = message;
	struct output_options options = { .value = "period" };
	if (!check_features(in, err) ||
	    !(options.event = call_event(call, in->profiletypeid, err)) ||
	    !call_select(call, in->labelselector, in->start, in->end, err))
		return NULL;
	size_t limit = in->maxnodes ? (size_t)MIN((uint64_t)in->maxnodes, MAX_NODES) : USUAL_NODES;
	call->query->keep = "";
	SCOPED(profile_release)
	struct profile *profile = query_merge_widest(call->query, limit, err);
	if (!profile)
		return NULL;
	Querier__FlameReply *out =
		message_create(&call->store.arena, &querier__flame_reply__descriptor);
	SCOPED(tree_deinit) struct tree tree = { 0 };
	if (!tree_init(&tree, profile, &options, TREE_ONLY_POSITIVE, err))
		return err->code == EINVAL ? out : NULL; // The range lacks the event.
	if (tree.nodes.items[0].total > 0)
		out->flamegraph = flame_of(call, &tree, limit);
	return out;
}

void pyroscope_flame(void *context, const struct server_request *request,
		     struct server_reply *reply)
{
	call_serve(context, request, reply, &querier__flame_request__descriptor, answer);
}
