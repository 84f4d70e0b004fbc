// One group's stacks are few enough to stay in the cache, so groups are taken one at a time, the
// heaviest first. A node is looked into only if it is among the widest so far.
#include "tools/collector/store/widest.h"

#include <errno.h>

#include "profile/copier.h"
#include "tools/collector/store/twigs.h"

// A name under a parent, as a flame graph draws it.
struct node {
	int64_t total, self, hidden;
	uint32_t parent; // That of a group's root is itself.
	uint32_t group;
	uint32_t twigs; // While its group is at hand: the first of those that it stands for.
	uint32_t frame, ledger; // Of that twig.
	uint32_t stack; // In the result.
};

// One in a table of the children of the node that is being opened.
struct namesake {
	uint64_t name;
	uint32_t child; // One more than its position; 0 for none.
};

struct search {
	const struct sums *sums;
	struct store_widest *asked;
	struct twigs twigs;
	VEC(struct node) nodes, children;
	VEC(int64_t) widths; // A heap of the widest so far, with the narrowest of them first.
	VEC(uint32_t) pending, callees;
	VEC(struct namesake) namesakes;
};

// A node must be wider than this to be one of the widest so far.
static int64_t bar(const struct search *s)
{
	return s->widths.count < s->asked->max_nodes ? INT64_MIN : s->widths.items[0];
}

static void note_width(struct search *s, int64_t width)
{
	size_t at = s->widths.count;
	if (at < s->asked->max_nodes) {
		vec_push(&s->widths, width);
		for (; at && width < s->widths.items[(at - 1) / 2]; at = (at - 1) / 2)
			s->widths.items[at] = s->widths.items[(at - 1) / 2];
		s->widths.items[at] = width;
		return;
	}
	int64_t *heap = s->widths.items;
	at = 0;
	for (size_t child; (child = 2 * at + 1) < s->widths.count; at = child) {
		child += child + 1 < s->widths.count && heap[child + 1] < heap[child];
		if (heap[child] >= width)
			break;
		heap[at] = heap[child];
	}
	heap[at] = width;
}

static void list_callees(struct search *s, const struct node *node)
{
	const struct twig *twigs = s->twigs.all.items;
	s->callees.count = 0;
	for (uint32_t twig = node->twigs; twig; twig = twigs[twig].next)
		vec_push(&s->pending, twig);
	while (s->pending.count) {
		uint32_t child = twigs[s->pending.items[--s->pending.count]].child;
		for (; child; child = twigs[child].next) {
			if (s->asked->no_inline && twigs[child].look & LOOK_INLINED)
				vec_push(&s->pending, child);
			else
				vec_push(&s->callees, child);
		}
	}
}

// Sorts the callees of a node's twigs into children by their names.
static void list_children(struct search *s, uint32_t parent)
{
	list_callees(s, &s->nodes.items[parent]);
	size_t size = 2;
	while (size < 2 * s->callees.count)
		size *= 2;
	vec_reserve(&s->namesakes, size);
	struct namesake *table = memset(s->namesakes.items, 0, size * sizeof(*table));
	s->children.count = 0;
	vec_each(callee, &s->callees) {
		struct twig *twig = &s->twigs.all.items[*callee];
		uint64_t name = twig->look / (LOOK_FLAGS + 1);
		size_t at = name & (size - 1);
		while (table[at].child && table[at].name != name)
			at = (at + 1) & (size - 1);
		if (!table[at].child) {
			vec_push(&s->children, (struct node){ .parent = parent,
							      .group = s->nodes.items[parent].group,
							      .frame = twig->frame,
							      .ledger = twig->ledger });
			table[at] = (struct namesake){ name, (uint32_t)s->children.count };
		}
		struct node *child = &s->children.items[table[at].child - 1];
		total_add(&child->total, twig->total);
		twig->next = child->twigs;
		child->twigs = *callee;
	}
}

static void open_node(struct search *s, uint32_t at)
{
	struct node *node = &s->nodes.items[at];
	if (node->total < bar(s)) {
		node->hidden = node->total;
		return;
	}
	list_children(s, at);
	node->self = node->total;
	vec_each(child, &s->children) {
		node = &s->nodes.items[at];
		total_add(&node->self, -MAX(child->total, -INT64_MAX));
		if (child->total > bar(s)) {
			note_width(s, child->total);
			vec_push(&s->nodes, *child);
		} else {
			total_add(&node->hidden, child->total);
			s->asked->hidden_nodes++;
		}
	}
}

static bool search_group(struct search *s, uint32_t group, int64_t total, struct error *err)
{
	size_t at = s->nodes.count;
	if (!twigs_grow(&s->twigs, group, total > bar(s)))
		return error_set(err, EFBIG, "the call tree has too many nodes; select less");
	vec_push(&s->nodes, (struct node){ total, .parent = (uint32_t)at, .group = group,
					   .twigs = s->twigs.roots });
	if (total <= bar(s)) {
		s->nodes.items[at].hidden = total;
		return true;
	}
	for (note_width(s, total); at < s->nodes.count; at++)
		open_node(s, (uint32_t)at);
	return true;
}

static void add_sample(const struct search *s, const struct node *node, uint32_t stack,
		       int64_t weight, uint64_t *count, struct profile *profile)
{
	struct profile_sample sample = groups_sample(&s->sums->groups, node->group);
	sample.stack = stack;
	sample.count = *count;
	sample.weight = weight;
	*count = 0;
	vec_push(&profile->samples, sample);
}

// `groups` has their totals, in the order in which they were searched.
static void write_samples(struct search *s, const struct sum *groups, struct profile *profile)
{
	size_t ledgers = s->sums->ledgers.count;
	SCOPED(mem_release) struct copier *copiers = mem_zeroed(ledgers, sizeof(*copiers));
	for (size_t i = 0; i < ledgers; i++)
		copiers[i] = copier_over(&s->sums->ledgers.items[i]->loan.dictionary.code, profile,
					 false);
	vec_each(node, &s->nodes) {
		struct node *parent = &s->nodes.items[node->parent];
		if (parent == node)
			continue;
		bool shown = parent->stack || parent == &s->nodes.items[parent->parent];
		if (shown && node->total >= bar(s)) {
			node->stack =
				profile_stack(profile, parent->stack,
					      copier_frame(&copiers[node->ledger], node->frame));
		} else {
			total_add(&parent->hidden, node->total);
			s->asked->hidden_nodes++;
		}
	}
	for (size_t i = 0; i < ledgers; i++)
		copier_deinit(&copiers[i]);

	uint32_t other = profile_named_frame(profile, STORE_NARROW, FRAME_MARKER);
	uint64_t count = 0; // The group's first sample has all of it.
	vec_each(node, &s->nodes) {
		bool is_root = node == &s->nodes.items[node->parent];
		if (!is_root && !node->stack)
			continue;
		count = is_root ? groups++->count : count;
		if (node->self || (is_root && !node->total))
			add_sample(s, node, node->stack, node->self, &count, profile);
		if (node->hidden)
			add_sample(s, node, profile_stack(profile, node->stack, other),
				   node->hidden, &count, profile);
	}
}

static int compare_heaviest_first(const void *left, const void *right)
{
	const struct sum *a = left, *b = right;
	return a->weight != b->weight ? COMPARE(b->weight, a->weight) : COMPARE(a->key, b->key);
}

// The totals of the event's groups, the heaviest first.
static sum_list weigh_groups(const struct sums *sums, uint32_t event)
{
	sum_list groups = { 0 };
	vec_reserve(&groups, sums->groups.keys.count);
	for (uint64_t group = 0; group < sums->groups.keys.count; group++)
		vec_push(&groups, (struct sum){ group });
	vec_each(ledger, &sums->ledgers)
		vec_each(entry, &(*ledger)->entries)
			sum_add(&groups.items[entry->key >> 32], entry->count, entry->weight);
	size_t kept = 0;
	vec_each(group, &groups)
		if (sums->groups.keys.items[group->key].event == event)
			groups.items[kept++] = *group;
	groups.count = kept;
	vec_sort(&groups, compare_heaviest_first);
	return groups;
}

bool widest_write(const struct sums *sums, uint32_t event, const struct store_reading *reading,
		  struct profile *profile, struct error *err)
{
	struct search s = { sums, reading->widest, twigs_over(sums) };
	sum_list groups = weigh_groups(sums, event);
	vec_reserve(&s.widths, 1);
	bool ok = true;
	for (size_t i = 0; ok && i < groups.count; i++)
		ok = search_group(&s, (uint32_t)groups.items[i].key, groups.items[i].weight, err) &&
		     reading->check(
			     reading->context,
			     sums_bytes(sums) + vec_bytes(&s.twigs.all) + vec_bytes(&s.nodes), err);
	if (ok)
		write_samples(&s, groups.items, profile);
	total_add(&s.asked->cut_weight, s.twigs.cut_weight);
	total_add(&s.asked->unnamed_weight, s.twigs.unnamed_weight);
	vec_free(&groups);
	twigs_deinit(&s.twigs);
	vec_free(&s.nodes);
	vec_free(&s.children);
	vec_free(&s.widths);
	vec_free(&s.pending);
	vec_free(&s.callees);
	vec_free(&s.namesakes);
	return ok;
}
