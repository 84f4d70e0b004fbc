#include "tools/collector/store/sums.h"

#include "tools/collector/store/reading.h"

#define PAGE_SUMS 1024

static void free_pages(struct sums *sums, struct ledger *ledger)
{
	vec_each(page, &ledger->pages) {
		sums->page_count -= *page != NULL;
		free(*page);
	}
	vec_free(&ledger->pages);
	map_deinit(&ledger->places);
}

void sums_deinit(struct sums *sums)
{
	vec_each(ledger, &sums->ledgers) {
		free_pages(sums, *ledger);
		vec_free(&(*ledger)->entries);
		loan_return(&(*ledger)->loan);
		free(*ledger);
	}
	vec_free(&sums->ledgers);
	groups_deinit(&sums->groups);
}

size_t sums_bytes(const struct sums *sums)
{
	size_t bytes =
		groups_bytes(&sums->groups) + sums->page_count * PAGE_SUMS * sizeof(struct sum);
	vec_each(ledger, &sums->ledgers)
		bytes += (*ledger)->entries.count * sizeof(struct sum) +
			 map_bytes(&(*ledger)->places) + vec_bytes(&(*ledger)->pages);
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

// For a stack's first sample in a group, and for all of them in any but its first group.
__attribute__((noinline)) static struct sum *find_sum(struct sums *sums, struct ledger *ledger,
						      uint32_t group, uint32_t number)
{
	while (ledger->pages.count <= number / PAGE_SUMS)
		vec_push(&ledger->pages, NULL);
	struct sum **page = &ledger->pages.items[number / PAGE_SUMS];
	if (!*page) {
		*page = mem_zeroed(PAGE_SUMS, sizeof(**page));
		sums->page_count++;
	}
	struct sum *sum = &(*page)[number % PAGE_SUMS];
	if (!sum->key) {
		sum->key = (uint64_t)group + 1;
		return sum;
	}
	uint64_t key = (uint64_t)group << 32 | number;
	size_t place = map_get(&ledger->places, key);
	if (!place) {
		vec_push(&ledger->entries, (struct sum){ key });
		map_put(&ledger->places, key, place = ledger->entries.count);
	}
	return &ledger->entries.items[place - 1];
}

static inline struct sum *first_sum(const struct ledger *ledger, uint32_t number)
{
	struct sum *page = number / PAGE_SUMS < ledger->pages.count
				   ? ledger->pages.items[number / PAGE_SUMS]
				   : NULL;
	return page ? &page[number % PAGE_SUMS] : NULL;
}

void sums_add(struct sums *sums, struct ledger *ledger, uint32_t group, uint32_t number,
	      uint64_t count, int64_t weight)
{
	struct sum *sum = first_sum(ledger, number);
	if (!sum || sum->key != (uint64_t)group + 1)
		sum = find_sum(sums, ledger, group, number);
	sum_add(sum, count, weight);
}

// The sums are far apart in memory, so a run of them is fetched before any is added to.
void sums_add_section(struct sums *sums, uint32_t group, struct rollup_section section)
{
	struct ledger *ledger = sums_ledger(sums, section.dictionary);
	struct sum run[32], entry = { 0 };
	for (size_t count = ARRAY_SIZE(run); count == ARRAY_SIZE(run);) {
		for (count = 0; count < ARRAY_SIZE(run) && rollup_next(&section, &entry); count++) {
			run[count] = entry;
			__builtin_prefetch(first_sum(ledger, (uint32_t)entry.key), 1);
		}
		for (size_t i = 0; i < count; i++)
			sums_add(sums, ledger, group, (uint32_t)run[i].key, run[i].count,
				 run[i].weight);
	}
}

// Returns the highest number.
static uint32_t list_entries(struct sums *sums, struct ledger *ledger)
{
	uint32_t highest = 0;
	for (size_t at = 0; at < ledger->pages.count; at++) {
		const struct sum *page = ledger->pages.items[at];
		for (size_t i = 0; page && i < PAGE_SUMS; i++) {
			if (!page[i].key)
				continue;
			highest = (uint32_t)(at * PAGE_SUMS + i);
			vec_push(&ledger->entries, (struct sum){ (page[i].key - 1) << 32 | highest,
								 page[i].count, page[i].weight });
		}
	}
	free_pages(sums, ledger);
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

bool sums_close(struct sums *sums, struct library *library, struct profile *profile,
		struct error *err)
{
	set_periods(&sums->groups, profile);
	vec_each(one, &sums->ledgers) {
		struct ledger *ledger = *one;
		uint32_t highest = list_entries(sums, ledger);
		if (!library_borrow(library, ledger->dictionary, highest, &ledger->loan, err))
			return false;
		vec_each(entry, &ledger->entries) {
			uint32_t number = (uint32_t)entry->key;
			uint32_t stack = loan_stack(&ledger->loan, number);
			if (number && !stack)
				profile_add_loss(profile, STORE_LOST_STACKS, entry->count);
			entry->key = entry->key - number + stack;
		}
		sum_list_sort(&ledger->entries);
	}
	return true;
}
