#include "tools/collector/store/widest.h"

#include "base/text.h"
#include "profile/copier.h"

#define CHECK_EVERY 65536 // Entries, between looks at the query's limits.

// A stack of one dictionary in one group, or the root of those. Twig 0 is none.
struct twig {
	int64_t total; // Until the totals are added up, its own weight.
	uint32_t frame;
	uint32_t next; // At first its parent. Then its next sibling, or the next twig of its node.
	uint32_t child;
	uint16_t ledger;
	bool cut;
};

// A name under a parent, as a flame graph draws it. It has one or more twigs.
struct node {
	int64_t total;
	uint32_t twigs, parent; // The parent of a group's root is itself.
	uint32_t group, stack; // Its stack in the result, once it has been chosen.
	int64_t self, hidden;
	bool chosen;
};

enum trait { TRAIT_KNOWN = 1, TRAIT_CUTS = 2, TRAIT_UNNAMED = 4 };

struct source {
	const struct profile *code;
	struct copier copier;
	uint64_t *names; // For each frame, a digest of its name once that is needed.
};

struct search {
	const struct sums *sums;
	const struct store_reading *reading;
	struct store_widest *asked;
	struct profile *profile;
	struct source *sources; // For each ledger.
	VEC(struct twig) twigs;
	VEC(struct node) nodes;
	struct map children; // A digest of a parent and a name, to one more than the node.
	VEC(uint32_t) heap; // Of nodes whose parents have been chosen, the widest first.
	VEC(uint32_t) pending;
	uint32_t *roots; // For each group, one more than its node.
	uint64_t *counts; // For each group.
	struct buf text;
};

static void add_to(int64_t *total, int64_t more)
{
	if (__builtin_add_overflow(*total, more, total))
		*total = more < 0 ? INT64_MIN : INT64_MAX;
}

static uint8_t traits_of(const struct profile *code, uint8_t *traits, uint32_t frame)
{
	if (!traits[frame]) {
		const struct profile_frame *row = &code->frames.items[frame];
		bool cuts = row->kind == FRAME_MARKER &&
			    text_starts_with(
				    profile_text(code, code->functions.items[row->function].name),
				    "[truncated");
		traits[frame] =
			TRAIT_KNOWN | (cuts ? TRAIT_CUTS : 0) | (row->function ? 0 : TRAIT_UNNAMED);
	}
	return traits[frame];
}

// Starts a group's twigs in one ledger. A root has its node in place of a frame.
static uint32_t plant(struct search *s, uint32_t group, uint16_t ledger)
{
	if (!s->roots[group]) {
		vec_push(&s->nodes,
			 (struct node){ .parent = (uint32_t)s->nodes.count, .group = group });
		s->roots[group] = (uint32_t)s->nodes.count;
	}
	vec_push(&s->twigs, (struct twig){ .frame = s->roots[group] - 1, .ledger = ledger });
	return (uint32_t)s->twigs.count - 1;
}

static bool grow(struct search *s, uint16_t at, uint32_t event, struct error *err)
{
	const struct ledger *ledger = s->sums->ledgers.items[at];
	const struct profile *code = s->sources[at].code;
	// A stack's twig. One that is below the root at hand is of an earlier group.
	SCOPED(mem_release) uint32_t *twig_of = mem_zeroed(code->stacks.count, sizeof(*twig_of));
	SCOPED(mem_release) uint8_t *traits = mem_zeroed(code->frames.count, sizeof(*traits));
	uint32_t group = UINT32_MAX, root = 0;
	vec_each(entry, &ledger->entries) {
		if (s->sums->groups.keys.items[entry->key >> 32].event != event)
			continue;
		if (entry->key >> 32 != group) {
			group = (uint32_t)(entry->key >> 32);
			twig_of[0] = root = plant(s, group, at);
		}
		uint32_t leaf = (uint32_t)entry->key, stack = leaf;
		for (; twig_of[stack] < root; stack = code->stacks.items[stack].parent)
			vec_push(&s->pending, stack);
		uint32_t twig = twig_of[stack];
		while (s->pending.count) {
			stack = s->pending.items[--s->pending.count];
			uint32_t frame = code->stacks.items[stack].frame;
			bool cut = s->twigs.items[twig].cut ||
				   traits_of(code, traits, frame) & TRAIT_CUTS;
			vec_push(&s->twigs, (struct twig){ 0, frame, twig, 0, at, cut });
			twig = twig_of[stack] = (uint32_t)s->twigs.count - 1;
		}
		add_to(&s->twigs.items[twig].total, entry->weight);
		s->counts[group] += MIN(entry->count, UINT64_MAX - s->counts[group]);
		if (s->twigs.items[twig].cut)
			add_to(&s->asked->cut_weight, entry->weight);
		if (traits_of(code, traits, code->stacks.items[leaf].frame) & TRAIT_UNNAMED)
			add_to(&s->asked->unnamed_weight, entry->weight);
		if ((entry - ledger->entries.items) % CHECK_EVERY == 0 &&
		    !s->reading->check(s->reading->context,
				       sums_bytes(s->sums) + s->twigs.count * sizeof(struct twig),
				       err))
			return false;
	}
	return true;
}

static void join(struct search *s, uint32_t node, uint32_t twig)
{
	add_to(&s->nodes.items[node].total, s->twigs.items[twig].total);
	s->twigs.items[twig].next = s->nodes.items[node].twigs;
	s->nodes.items[node].twigs = twig;
}

static void link_twigs(struct search *s)
{
	for (uint32_t at = (uint32_t)s->twigs.count - 1; at > 0; at--) {
		struct twig *twig = &s->twigs.items[at], *parent = &s->twigs.items[twig->next];
		if (!twig->next) {
			join(s, twig->frame, at);
			continue;
		}
		add_to(&parent->total, twig->total);
		twig->next = parent->child;
		parent->child = at;
	}
}

static bool is_wider(const struct search *s, uint32_t a, uint32_t b)
{
	return s->nodes.items[a].total > s->nodes.items[b].total;
}

static void heap_push(struct search *s, uint32_t node)
{
	size_t at = s->heap.count;
	vec_push(&s->heap, node);
	for (; at && is_wider(s, node, s->heap.items[(at - 1) / 2]); at = (at - 1) / 2)
		s->heap.items[at] = s->heap.items[(at - 1) / 2];
	s->heap.items[at] = node;
}

static uint32_t heap_pop(struct search *s)
{
	uint32_t *heap = s->heap.items, widest = heap[0], moved = heap[--s->heap.count];
	size_t at = 0;
	for (size_t child; (child = 2 * at + 1) < s->heap.count; at = child) {
		child += child + 1 < s->heap.count && is_wider(s, heap[child + 1], heap[child]);
		if (!is_wider(s, heap[child], moved))
			break;
		heap[at] = heap[child];
	}
	heap[at] = moved;
	return widest;
}

static uint64_t name_of(struct search *s, const struct twig *twig)
{
	struct source *source = &s->sources[twig->ledger];
	if (!source->names[twig->frame]) {
		s->text.size = 0;
		profile_append_frame_name(source->code, twig->frame, &s->text);
		bool kernel = source->code->frames.items[twig->frame].kind == FRAME_KERNEL;
		source->names[twig->frame] = (hash_bytes(s->text.data, s->text.size) + kernel) | 2;
	}
	return source->names[twig->frame];
}

static uint32_t child_named(struct search *s, uint32_t parent, uint64_t name)
{
	uint64_t key = name + hash_u64(parent), found = map_get(&s->children, key);
	if (!found) {
		vec_push(&s->nodes,
			 (struct node){ .parent = parent, .group = s->nodes.items[parent].group });
		map_put(&s->children, key, found = s->nodes.count);
	}
	return (uint32_t)found - 1;
}

// Sorts the callees of a node's twigs into nodes by their names.
static void open_node(struct search *s, uint32_t node)
{
	size_t first = s->nodes.count;
	for (uint32_t twig = s->nodes.items[node].twigs; twig; twig = s->twigs.items[twig].next)
		vec_push(&s->pending, twig);
	while (s->pending.count) {
		uint32_t next = s->twigs.items[s->pending.items[--s->pending.count]].child;
		for (uint32_t child = next; child; child = next) {
			const struct twig *twig = &s->twigs.items[child];
			next = twig->next;
			if (s->asked->no_inline &&
			    s->sources[twig->ledger].code->frames.items[twig->frame].flags &
				    FRAME_INLINED)
				vec_push(&s->pending, child);
			else
				join(s, child_named(s, node, name_of(s, twig)), child);
		}
	}
	for (size_t child = first; child < s->nodes.count; child++)
		heap_push(s, (uint32_t)child);
}

static void choose(struct search *s)
{
	for (uint32_t root = 0; root < s->nodes.count; root++)
		heap_push(s, root);
	for (size_t left = s->asked->max_nodes; left && s->heap.count; left--) {
		uint32_t at = heap_pop(s);
		struct node *node = &s->nodes.items[at];
		node->chosen = true;
		if (node->parent != at) {
			const struct twig *twig = &s->twigs.items[node->twigs];
			uint32_t frame =
				copier_frame(&s->sources[twig->ledger].copier, twig->frame);
			node->stack = profile_stack(s->profile, s->nodes.items[node->parent].stack,
						    frame);
		}
		open_node(s, at);
	}
	s->asked->hidden_nodes += (int64_t)s->heap.count;
}

static void add_sample(struct search *s, const struct node *node, uint32_t stack, int64_t weight)
{
	struct profile_sample sample = groups_sample(&s->sums->groups, node->group);
	sample.stack = stack;
	sample.weight = weight;
	sample.count = s->counts[node->group];
	s->counts[node->group] = 0;
	vec_push(&s->profile->samples, sample);
}

static void write_samples(struct search *s)
{
	uint32_t other = profile_named_frame(s->profile, STORE_NARROW, FRAME_MARKER);
	for (size_t at = s->nodes.count; at--;) {
		struct node *node = &s->nodes.items[at], *parent = &s->nodes.items[node->parent];
		add_to(&node->self, node->total);
		if (!node->chosen)
			add_to(&parent->hidden, node->total);
		if (parent != node)
			add_to(&parent->self, -MAX(node->total, -INT64_MAX));
		if (node->hidden)
			add_sample(s, node, profile_stack(s->profile, node->stack, other),
				   node->hidden);
		if ((node->chosen && node->self) || (parent == node && s->counts[node->group]))
			add_sample(s, node, node->stack, node->chosen ? node->self : 0);
	}
}

bool widest_write(const struct sums *sums, uint32_t event, const struct store_reading *reading,
		  struct profile *profile, struct error *err)
{
	size_t ledgers = sums->ledgers.count, groups = sums->groups.keys.count;
	struct search s = { sums,
			    reading,
			    reading->widest,
			    profile,
			    mem_zeroed(ledgers + 1, sizeof(*s.sources)),
			    .roots = mem_zeroed(groups + 1, sizeof(*s.roots)),
			    .counts = mem_zeroed(groups + 1, sizeof(*s.counts)) };
	vec_push(&s.twigs, (struct twig){ 0 });
	bool ok = true;
	for (size_t i = 0; ok && i < ledgers; i++) {
		const struct profile *code = &sums->ledgers.items[i]->loan.dictionary.code;
		s.sources[i] = (struct source){ code, copier_over(code, profile, false),
						mem_zeroed(code->frames.count, sizeof(uint64_t)) };
		ok = grow(&s, (uint16_t)i, event, err);
	}
	if (ok) {
		link_twigs(&s);
		choose(&s);
		write_samples(&s);
	}
	for (size_t i = 0; i < ledgers; i++) {
		copier_deinit(&s.sources[i].copier);
		free(s.sources[i].names);
	}
	free(s.sources);
	vec_free(&s.twigs);
	vec_free(&s.nodes);
	map_deinit(&s.children);
	vec_free(&s.heap);
	vec_free(&s.pending);
	free(s.roots);
	free(s.counts);
	buf_deinit(&s.text);
	return ok;
}
