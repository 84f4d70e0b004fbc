// One group's stacks are few enough to stay in the cache, so groups are taken one at a time, the
// heaviest first. A node is looked into only if it is among the widest so far.
#include "tools/collector/store/widest.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/rank.h"
#include "profile/copier.h"
#include "tools/collector/store/hands.h"
#include "tools/collector/store/twigs.h"

#define SURPLUS 3 // The bar is raised when one part in so many too many nodes have passed it.
#define REPORT_EVERY 1024 // Nodes, that a hand finds before it tells the others.
#define SUMS_A_HAND 32768 // Fewer are not worth a thread.

// A name under a parent, as a flame graph draws it.
struct node {
	int64_t total, self, hidden;
	uint32_t parent; // That of a group's root is itself.
	uint32_t group;
	uint32_t twigs; // While its group is at hand: the first of those that it stands for.
	uint32_t frame, ledger; // Of that twig.
	uint32_t children; // How many, once it has been opened.
	uint32_t stack; // In the result.
};

// One in a table of the children of the node that is being opened.
struct namesake {
	uint64_t name;
	uint32_t child; // One more than its position; 0 for none.
};

// What the hands share.
struct quest {
	const struct sums *sums;
	const struct store_reading *reading;
	sum_list groups; // Their totals, in the order in which they are taken.
	_Atomic size_t next_group, bytes;

	pthread_mutex_t lock; // Guards the rest.
	int64_t bar; // As many nodes as were asked for are known to be at least this wide.
	VEC(int64_t) widths; // Of those that are wider.
};

// One hand's part.
struct search {
	struct quest *quest;
	bool no_inline, failed;
	struct error err;
	size_t bytes;
	struct twigs twigs;
	VEC(struct node) nodes, children;
	size_t reported; // Of the nodes.
	int64_t bar; // As it was then.
	VEC(uint64_t) counts; // Of the samples of each group that it has taken.
	VEC(uint32_t) pending, callees;
	VEC(struct namesake) namesakes;
};

static void raise_bar(struct quest *q)
{
	size_t wanted = q->reading->widest->max_nodes, kept = 0;
	if (q->widths.count < wanted)
		return;
	q->bar = rank_from_top(q->widths.items, q->widths.count, wanted - 1);
	vec_each(width, &q->widths) {
		q->widths.items[kept] = *width;
		kept += *width > q->bar;
	}
	q->widths.count = kept;
}

static void report(struct search *s)
{
	struct quest *q = s->quest;
	size_t wanted = q->reading->widest->max_nodes;
	pthread_mutex_lock(&q->lock);
	for (; s->reported < s->nodes.count; s->reported++)
		if (s->nodes.items[s->reported].total > q->bar)
			vec_push(&q->widths, s->nodes.items[s->reported].total);
	if (q->widths.count > wanted + wanted / SURPLUS)
		raise_bar(q);
	s->bar = q->bar;
	pthread_mutex_unlock(&q->lock);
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
			const uint64_t *look = twigs_look(&s->twigs, &twigs[child]);
			__builtin_prefetch(look);
			if (s->no_inline && *look & LOOK_INLINED)
				vec_push(&s->pending, child);
			else
				vec_push(&s->callees, child);
		}
	}
}

static void add_child(struct search *s, uint32_t parent, const struct twig *twig)
{
	vec_push(&s->children, (struct node){ .parent = parent,
					      .group = s->nodes.items[parent].group,
					      .frame = twig->frame,
					      .ledger = twig->ledger });
}

static void join(struct search *s, struct node *child, uint32_t callee)
{
	struct twig *twig = &s->twigs.all.items[callee];
	total_add(&child->total, twig->total);
	twig->next = child->twigs;
	child->twigs = callee;
}

// Sorts the callees of a node's twigs into children by their names.
static void list_children(struct search *s, uint32_t parent)
{
	list_callees(s, &s->nodes.items[parent]);
	s->children.count = 0;
	if (s->callees.count == 1) {
		add_child(s, parent, &s->twigs.all.items[*s->callees.items]);
		join(s, s->children.items, *s->callees.items);
	}
	if (s->callees.count <= 1)
		return;
	size_t size = 2;
	while (size < 2 * s->callees.count)
		size *= 2;
	vec_reserve(&s->namesakes, size);
	struct namesake *table = memset(s->namesakes.items, 0, size * sizeof(*table));
	vec_each(callee, &s->callees) {
		const struct twig *twig = &s->twigs.all.items[*callee];
		uint64_t name = *twigs_look(&s->twigs, twig) / (LOOK_FLAGS + 1);
		size_t at = name & (size - 1);
		while (table[at].child && table[at].name != name)
			at = (at + 1) & (size - 1);
		if (!table[at].child) {
			add_child(s, parent, twig);
			table[at] = (struct namesake){ name, (uint32_t)s->children.count };
		}
		join(s, &s->children.items[table[at].child - 1], *callee);
	}
}

static void open_node(struct search *s, uint32_t at)
{
	list_children(s, at);
	struct node node = s->nodes.items[at];
	node.self = node.total;
	node.children = (uint32_t)s->children.count;
	vec_each(child, &s->children) {
		total_add(&node.self, -MAX(child->total, -INT64_MAX));
		if (child->total > s->bar)
			vec_push(&s->nodes, *child);
		else
			total_add(&node.hidden, child->total);
	}
	s->nodes.items[at] = node;
}

static bool search_group(struct search *s, const struct sum *group)
{
	size_t at = s->nodes.count;
	if (!twigs_grow(&s->twigs, (uint32_t)group->key, group->weight > s->bar))
		return error_set(&s->err, EFBIG, "the call tree has too many nodes; select less");
	vec_push(&s->nodes,
		 (struct node){ group->weight, .parent = (uint32_t)at,
				.group = (uint32_t)group->key, .twigs = s->twigs.roots });
	vec_push(&s->counts, group->count);
	for (; at < s->nodes.count; at++) {
		if (s->nodes.items[at].total > s->bar)
			open_node(s, (uint32_t)at);
		if (s->nodes.count >= s->reported + REPORT_EVERY)
			report(s);
	}
	report(s);
	size_t more = twigs_bytes(&s->twigs) + vec_bytes(&s->nodes) - s->bytes;
	s->bytes += more;
	const struct store_reading *reading = s->quest->reading;
	return reading->check(reading->context, atomic_fetch_add(&s->quest->bytes, more) + more,
			      &s->err);
}

static void *search_groups(void *context)
{
	struct search *s = context;
	struct quest *q = s->quest;
	for (size_t at; !s->failed && (at = q->next_group++) < q->groups.count;)
		s->failed = !search_group(s, &q->groups.items[at]);
	q->next_group = q->groups.count;
	return NULL;
}

static void add_sample(const struct search *s, const struct node *node, uint32_t stack,
		       int64_t weight, uint64_t *count, struct profile *profile)
{
	struct profile_sample sample = groups_sample(&s->quest->sums->groups, node->group);
	sample.stack = stack;
	sample.count = *count;
	sample.weight = weight;
	*count = 0;
	vec_push(&profile->samples, sample);
}

// Only the stacks of two groups can be equal, which a call tree keeps apart anyway.
static uint32_t add_stack(struct profile *profile, uint32_t parent, uint32_t frame)
{
	vec_push(&profile->stacks, (struct profile_stack){ parent, frame });
	return (uint32_t)profile->stacks.count - 1;
}

// Gives a stack to each node that has passed the final bar. All of those were opened, whatever the
// bar was at the time, so the result does not depend on how the hands shared the work.
static void choose_nodes(struct search *s, struct copier *copiers)
{
	int64_t bar = s->quest->bar, *hidden_nodes = &s->quest->reading->widest->hidden_nodes;
	vec_each(node, &s->nodes) {
		struct node *parent = &s->nodes.items[node->parent];
		if (parent == node && node->total <= bar) {
			node->self = 0;
			node->hidden = node->total;
		} else if (parent == node) {
			*hidden_nodes += node->children;
		} else if (parent->total <= bar ||
			   (!parent->stack && parent != &s->nodes.items[parent->parent])) {
			continue;
		} else if (node->total <= bar) {
			total_add(&parent->hidden, node->total);
		} else {
			struct copier *copier = &copiers[node->ledger];
			node->stack = add_stack(copier->to, parent->stack,
						copier_frame(copier, node->frame));
			*hidden_nodes += (int64_t)node->children - 1;
		}
	}
}

static void write_samples(const struct search *s, struct profile *profile)
{
	const uint64_t *counts = s->counts.items;
	uint32_t other = profile_named_frame(profile, STORE_NARROW, FRAME_MARKER);
	uint64_t count = 0; // The group's first sample has all of it.
	vec_each(node, &s->nodes) {
		bool is_root = node == &s->nodes.items[node->parent];
		if (!is_root && !node->stack)
			continue;
		count = is_root ? *counts++ : count;
		if (node->self || (is_root && !node->total))
			add_sample(s, node, node->stack, node->self, &count, profile);
		if (node->hidden)
			add_sample(s, node, add_stack(profile, node->stack, other), node->hidden,
				   &count, profile);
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
	vec_each(account, &sums->accounts)
		sum_add(&groups.items[account->group], account->count, account->weight);
	size_t kept = 0;
	vec_each(group, &groups)
		if (sums->groups.keys.items[group->key].event == event)
			groups.items[kept++] = *group;
	groups.count = kept;
	vec_sort(&groups, compare_heaviest_first);
	return groups;
}

static void write_result(struct search *hands, size_t count, struct profile *profile)
{
	struct quest *q = hands->quest;
	struct store_widest *widest = q->reading->widest;
	raise_bar(q);
	widest->least = MIN(widest->least, q->bar);
	size_t ledgers = q->sums->ledgers.count;
	SCOPED(mem_release) struct copier *copiers = mem_zeroed(ledgers, sizeof(*copiers));
	for (size_t i = 0; i < ledgers; i++)
		copiers[i] = copier_over(&q->sums->ledgers.items[i].loan.dictionary.code, profile,
					 false);
	for (struct search *s = hands; s < hands + count; s++) {
		choose_nodes(s, copiers);
		write_samples(s, profile);
		total_add(&widest->cut_weight, s->twigs.cut_weight);
		total_add(&widest->unnamed_weight, s->twigs.unnamed_weight);
	}
	for (size_t i = 0; i < ledgers; i++)
		copier_deinit(&copiers[i]);
}

static void search_deinit(struct search *s)
{
	twigs_deinit(&s->twigs);
	vec_free(&s->nodes);
	vec_free(&s->children);
	vec_free(&s->counts);
	vec_free(&s->pending);
	vec_free(&s->callees);
	vec_free(&s->namesakes);
}

bool widest_write(const struct sums *sums, uint32_t event, const struct store_reading *reading,
		  struct profile *profile, struct error *err)
{
	struct quest q = { sums,
			   reading,
			   weigh_groups(sums, event),
			   .bytes = sums_bytes(sums),
			   .lock = PTHREAD_MUTEX_INITIALIZER,
			   .bar = INT64_MIN };
	size_t count = MIN(q.groups.count, sums->settled_bytes / sizeof(struct sum) / SUMS_A_HAND);
	count = count > 1 ? MIN(count, hands_available()) : 1;
	struct search hands[MAX_HANDS];
	for (size_t i = 0; i < count; i++)
		hands[i] = (struct search){ &q, reading->widest->no_inline,
					    .twigs = twigs_over(sums), .bar = q.bar };
	hands_run(search_groups, hands, count, sizeof(*hands));
	bool ok = true;
	for (size_t i = 0; ok && i < count; i++) {
		ok = !hands[i].failed;
		if (!ok)
			*err = hands[i].err;
	}
	if (ok)
		write_result(hands, count, profile);
	for (size_t i = 0; i < count; i++)
		search_deinit(&hands[i]);
	vec_free(&q.groups);
	vec_free(&q.widths);
	return ok;
}
