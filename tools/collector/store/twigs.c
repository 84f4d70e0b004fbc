#include "tools/collector/store/twigs.h"

#define AHEAD 8 // Entries, that are fetched from memory before they are needed.

struct twigs twigs_over(const struct sums *sums)
{
	struct twigs twigs = { sums,
			       .places = mem_zeroed(sums->ledgers.count, sizeof(uint32_t *)) };
	for (size_t i = 0; i < sums->ledgers.count; i++)
		twigs.places[i] = mem_zeroed(
			sums->ledgers.items[i].loan.dictionary.code.stacks.count, sizeof(uint32_t));
	return twigs;
}

void twigs_deinit(struct twigs *twigs)
{
	for (size_t i = 0; i < twigs->sums->ledgers.count; i++)
		free(twigs->places[i]);
	free(twigs->places);
	vec_free(&twigs->all);
	vec_free(&twigs->pending);
}

size_t twigs_bytes(const struct twigs *twigs)
{
	size_t bytes = vec_bytes(&twigs->all);
	vec_each(ledger, &twigs->sums->ledgers)
		bytes += ledger->loan.dictionary.code.stacks.count * sizeof(**twigs->places);
	return bytes;
}

// Until the twigs are linked, `next` is the parent and `total` a twig's own weight.
static uint32_t twig_for(struct twigs *twigs, uint32_t ledger, uint32_t stack)
{
	const struct dictionary *dictionary = &twigs->sums->ledgers.items[ledger].loan.dictionary;
	const struct profile_stack *stacks = dictionary->code.stacks.items;
	uint32_t *places = twigs->places[ledger];
	for (; places[stack] <= twigs->earlier; stack = stacks[stack].parent)
		vec_push(&twigs->pending, stack);
	uint32_t twig = places[stack] - twigs->earlier;
	while (twigs->pending.count) {
		stack = twigs->pending.items[--twigs->pending.count];
		vec_push(&twigs->all,
			 (struct twig){ 0, stacks[stack].frame, ledger, .next = twig });
		twig = (uint32_t)twigs->all.count - 1;
		places[stack] = twigs->earlier + twig;
	}
	return twig;
}

static void grow_in(struct twigs *twigs, uint32_t at, uint32_t group, bool wanted)
{
	const struct dictionary *dictionary = &twigs->sums->ledgers.items[at].loan.dictionary;
	const struct account *account = sums_find(twigs->sums, at, group);
	if (!account)
		return;
	const struct sum *entries = account->sums.items;
	size_t end = account->sums.count;
	if (wanted) {
		twigs->places[at][0] = twigs->earlier + (uint32_t)twigs->all.count;
		vec_push(&twigs->all, (struct twig){ 0 });
	}
	for (size_t i = 0; i < end; i++) {
		uint32_t stack = (uint32_t)entries[i].key;
		uint32_t later = (uint32_t)entries[MIN(i + AHEAD, end - 1)].key;
		__builtin_prefetch(&dictionary->stack_looks.items[later]);
		if (wanted) {
			__builtin_prefetch(&twigs->places[at][later]);
			__builtin_prefetch(&dictionary->code.stacks.items[later]);
			uint32_t twig = twig_for(twigs, at, stack);
			total_add(&twigs->all.items[twig].total, entries[i].weight);
		}
		uint8_t look = dictionary->stack_looks.items[stack];
		total_add(&twigs->cut_weight, look & LOOK_CUT ? entries[i].weight : 0);
		total_add(&twigs->unnamed_weight, look & LOOK_UNNAMED ? entries[i].weight : 0);
	}
}

bool twigs_grow(struct twigs *twigs, uint32_t group, bool wanted)
{
	twigs->earlier += (uint32_t)twigs->all.count;
	twigs->all.count = twigs->roots = 0;
	vec_push(&twigs->all, (struct twig){ 0 });
	for (uint32_t i = 0; i < twigs->sums->ledgers.count; i++) {
		if (twigs->earlier + twigs->all.count > UINT32_MAX - 2 * DICTIONARY_MAX_ROWS)
			return false;
		grow_in(twigs, i, group, wanted);
	}
	for (uint32_t at = (uint32_t)twigs->all.count - 1; at > 0; at--) {
		struct twig *twig = &twigs->all.items[at], *parent = &twigs->all.items[twig->next];
		total_add(&parent->total, twig->total);
		twig->next = parent->child;
		parent->child = at;
	}
	twigs->roots = twigs->all.items[0].child;
	return true;
}
