#include "tools/collector/store/sums.h"

#define MAX_HELD (32 * MIB)

struct held_section {
	struct rollup_section section;
	uint32_t group;
};

void sums_deinit(struct sums *sums)
{
	vec_each(ledger, &sums->ledgers) {
		vec_free(&(*ledger)->firsts);
		map_deinit(&(*ledger)->places);
		vec_free(&(*ledger)->entries);
		loan_return(&(*ledger)->loan);
		free(*ledger);
	}
	vec_free(&sums->ledgers);
	groups_deinit(&sums->groups);
	vec_free(&sums->held);
	arena_deinit(&sums->held_entries);
}

size_t sums_bytes(const struct sums *sums)
{
	size_t bytes = groups_bytes(&sums->groups);
	vec_each(one, &sums->ledgers) {
		const struct ledger *ledger = *one;
		bytes += (ledger->firsts.count + ledger->entries.count) * sizeof(struct sum) +
			 map_bytes(&ledger->places) +
			 (one == sums->ledgers.items ? 0 : ledger->loan.bytes);
	}
	return bytes;
}

struct ledger *sums_ledger(struct sums *sums, int64_t dictionary)
{
	vec_each(ledger, &sums->ledgers)
		if ((*ledger)->dictionary == dictionary)
			return *ledger;
	struct ledger *ledger = mem_zeroed(1, sizeof(*ledger));
	ledger->dictionary = dictionary;
	vec_push(&sums->ledgers, ledger);
	return ledger;
}

static struct sum *other_sum(struct ledger *ledger, uint64_t key)
{
	size_t place = map_get(&ledger->places, key);
	if (!place) {
		vec_push(&ledger->entries, (struct sum){ key });
		map_put(&ledger->places, key, place = ledger->entries.count);
	}
	return &ledger->entries.items[place - 1];
}

// Not by realloc(), which would break up its huge pages.
static void grow(sum_list *firsts, uint32_t number)
{
	SCOPED(mem_release) struct sum *old = firsts->items;
	firsts->capacity = 2 * ((size_t)number + 1);
	firsts->items = mem_zeroed(firsts->capacity, sizeof(*old));
	if (old)
		memcpy(firsts->items, old, firsts->count * sizeof(*old));
}

void ledger_add_waiting(struct ledger *ledger)
{
	sum_list *firsts = &ledger->firsts;
	for (const struct sum *more = ledger->waiting;
	     more < ledger->waiting + ledger->waiting_count; more++) {
		uint32_t number = MIN((uint32_t)more->key, DICTIONARY_MAX_ROWS);
		uint64_t owner = (more->key >> 32) + 1;
		if (number >= firsts->capacity)
			grow(firsts, number);
		firsts->count = MAX(firsts->count, number + 1);
		struct sum *sum = &firsts->items[number];
		sum->key = sum->key ? sum->key : owner;
		sum_add(sum->key == owner ? sum : other_sum(ledger, more->key), more->count,
			more->weight);
	}
	ledger->waiting_count = 0;
}

static int compare_held(const void *left, const void *right)
{
	const struct held_section *a = left, *b = right;
	return COMPARE(a->group, b->group);
}

static void add_section(struct ledger *ledger, uint64_t group, struct rollup_section section)
{
	struct sum run[ARRAY_SIZE(ledger->waiting)], entry = { 0 };
	for (size_t count = ARRAY_SIZE(run); count == ARRAY_SIZE(run);) {
		sum_list firsts = ledger->firsts;
		for (count = 0; count < ARRAY_SIZE(run) && rollup_next(&section, &entry); count++) {
			run[count] = entry;
			if (entry.key < firsts.count)
				__builtin_prefetch(&firsts.items[entry.key], 1);
		}
		for (const struct sum *more = run; more < run + count; more++) {
			if (more->key < firsts.count && firsts.items[more->key].key == group + 1) {
				sum_add(&firsts.items[more->key], more->count, more->weight);
			} else {
				sums_add(ledger, group << 32 | more->key, more->count,
					 more->weight);
				firsts = ledger->firsts;
			}
		}
	}
}

// A group's sections have much the same stacks, whose sums then stay in the cache.
void sums_settle(struct sums *sums)
{
	vec_sort(&sums->held, compare_held);
	vec_each(held, &sums->held)
		add_section(sums_ledger(sums, held->section.dictionary), held->group,
			    held->section);
	sums->held.count = 0;
	arena_deinit(&sums->held_entries);
	vec_each(ledger, &sums->ledgers)
		ledger_add_waiting(*ledger);
}

static void absorb_ledger(struct ledger *to, struct ledger *from, const uint32_t *groups)
{
	bool moves = !to->firsts.count;
	for (size_t number = 0; number < from->firsts.count; number++) {
		struct sum *sum = &from->firsts.items[number];
		if (sum->key && moves)
			sum->key = groups[sum->key - 1] + UINT64_C(1);
		else if (sum->key)
			sums_add(to, (uint64_t)groups[sum->key - 1] << 32 | number, sum->count,
				 sum->weight);
	}
	if (moves)
		to->firsts = from->firsts;
	else
		vec_free(&from->firsts);
	from->firsts = (sum_list){ 0 };
	vec_each(sum, &from->entries)
		sums_add(to, (uint64_t)groups[sum->key >> 32] << 32 | (uint32_t)sum->key,
			 sum->count, sum->weight);
	ledger_add_waiting(to);
	vec_free(&from->entries);
	map_deinit(&from->places);
}

void sums_absorb(struct sums *sums, struct sums *other, const uint32_t *groups)
{
	vec_each(ledger, &other->ledgers)
		absorb_ledger(sums_ledger(sums, (*ledger)->dictionary), *ledger, groups);
}

void sums_add_section(struct sums *sums, uint32_t group, struct rollup_section section)
{
	section.entries.data = (const uint8_t *)arena_copy(
		&sums->held_entries, section.entries.data, section.entries.size);
	vec_push(&sums->held, (struct held_section){ section, group });
	if (sums->held_entries.bytes + sums->held.count * sizeof(struct held_section) > MAX_HELD)
		sums_settle(sums);
}

// Returns the highest number.
static uint32_t list_entries(struct ledger *ledger)
{
	sum_list all = ledger->firsts;
	all.count = 0;
	for (size_t number = 0; number < ledger->firsts.count; number++) {
		struct sum sum = all.items[number];
		if (sum.key)
			all.items[all.count++] =
				(struct sum){ (sum.key - 1) << 32 | number, sum.count, sum.weight };
	}
	uint32_t highest = all.count ? (uint32_t)all.items[all.count - 1].key : 0;
	vec_each(entry, &ledger->entries)
		vec_push(&all, *entry);
	vec_free(&ledger->entries);
	map_deinit(&ledger->places);
	ledger->entries = all;
	ledger->firsts = (sum_list){ 0 };
	return highest;
}

static void set_periods(const struct groups *groups, struct profile *profile)
{
	vec_each(event, &profile->events)
		event->period = 0;
	for (size_t i = 0; i < groups->keys.count; i++) {
		int64_t *period = &profile->events.items[groups->keys.items[i].event].period;
		if (groups->periods.items[i] && (!*period || groups->periods.items[i] < *period))
			*period = groups->periods.items[i];
	}
}

bool sums_close(struct sums *sums, struct library *library, const struct store_reading *reading,
		struct profile *profile, struct error *err)
{
	sums_settle(sums);
	set_periods(&sums->groups, profile);
	vec_each(one, &sums->ledgers) {
		struct ledger *ledger = *one;
		uint32_t highest = list_entries(ledger);
		if (!library_borrow(library, ledger->dictionary, highest, &ledger->loan, err) ||
		    !reading->check(reading->context, sums_bytes(sums), err))
			return false;
		vec_each(entry, &ledger->entries) {
			uint32_t number = (uint32_t)entry->key;
			uint32_t stack = loan_stack(&ledger->loan, number);
			if (number && !stack)
				profile_add_loss(profile, STORE_LOST_STACKS, entry->count);
			entry->key = entry->key - number + stack;
		}
		sum_list_sort(&ledger->entries, (uint64_t)UINT32_MAX << 32);
	}
	return true;
}
