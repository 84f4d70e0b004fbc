#include "tools/collector/store/sums.h"

#define LEAST_BATCH 4 // Samples.
#define LEAST_BLOCK (64 * KIB)
#define MOST_BLOCK (16 * MIB)

static void free_blocks(struct sums *sums)
{
	vec_each(block, &sums->blocks)
		buf_deinit(block);
	vec_free(&sums->blocks);
}

void sums_deinit(struct sums *sums)
{
	vec_each(ledger, &sums->ledgers)
		loan_return(&ledger->loan);
	vec_free(&sums->ledgers);
	vec_each(account, &sums->accounts)
		account_deinit(account);
	vec_free(&sums->accounts);
	map_deinit(&sums->places);
	groups_deinit(&sums->groups);
	free_blocks(sums);
	*sums = (struct sums){ 0 };
}

size_t sums_bytes(const struct sums *sums)
{
	size_t bytes = groups_bytes(&sums->groups) + vec_bytes(&sums->accounts) +
		       map_bytes(&sums->places) + sums->settled_bytes + sums->waiting_bytes;
	for (size_t i = 1; i < sums->ledgers.count; i++)
		bytes += sums->ledgers.items[i].loan.bytes;
	return bytes;
}

// For adding to.
static struct account *account_for(struct sums *sums, int64_t dictionary, uint32_t group)
{
	uint32_t ledger = 0;
	while (ledger < sums->ledgers.count && sums->ledgers.items[ledger].dictionary != dictionary)
		ledger++;
	if (ledger == sums->ledgers.count)
		vec_push(&sums->ledgers, (struct ledger){ dictionary });
	uint64_t key = (uint64_t)ledger << 32 | group;
	size_t place = map_get(&sums->places, key);
	if (!place) {
		vec_push(&sums->accounts, (struct account){ ledger, group });
		map_put(&sums->places, key, place = sums->accounts.count);
	}
	sums->accounts.items[place - 1].settled = false;
	return &sums->accounts.items[place - 1];
}

// Returns room for its data. Unlike an arena's, the blocks come to be large enough for huge pages.
static void *add_batch(struct sums *sums, struct account *account, struct batch batch)
{
	size_t size = (batch.size + 3) & ~(size_t)3;
	struct buf *block = sums->blocks.count ? &sums->blocks.items[sums->blocks.count - 1] : NULL;
	if (!block || size > block->capacity - block->size) {
		size_t room = MAX(size, MIN(MAX(4 * sums->waiting_bytes, LEAST_BLOCK), MOST_BLOCK));
		vec_push(&sums->blocks,
			 (struct buf){ .data = mem_resize(NULL, room, 1), .capacity = room });
		block = &sums->blocks.items[sums->blocks.count - 1];
	}
	void *data = block->data + block->size;
	block->size += size;
	batch.data = data;
	vec_push(&account->batches, batch);
	sums->waiting_bytes += sizeof(batch) + size;
	return data;
}

void sums_add_samples(struct sums *sums, uint32_t group, int64_t dictionary,
		      const struct profile_sample *samples, size_t count, bool uncounted)
{
	struct account *account = account_for(sums, dictionary, group);
	for (const struct profile_sample *at = samples, *end = at + count; at < end;) {
		size_t alike = 0;
		while (!uncounted && at + alike < end && at[alike].count == 1 &&
		       at[alike].weight == at->weight)
			alike++;
		if (alike < LEAST_BATCH) {
			vec_push(&account->sums,
				 (struct sum){ at->stack, uncounted ? 0 : at->count, at->weight });
			sums->waiting_bytes += sizeof(struct sum);
			at++;
			continue;
		}
		uint32_t *numbers =
			add_batch(sums, account,
				  (struct batch){ NULL, alike * sizeof(*numbers), at->weight });
		while (alike--)
			*numbers++ = at++->stack;
	}
}

void sums_add_section(struct sums *sums, uint32_t group, struct rollup_section section)
{
	struct account *account = account_for(sums, section.dictionary, group);
	struct batch batch = { NULL, section.entries.size, section.each, true };
	if (batch.size)
		memcpy(add_batch(sums, account, batch), section.entries.data, batch.size);
}

void sums_absorb(struct sums *sums, struct sums *other, const uint32_t *groups)
{
	vec_each(account, &other->accounts)
		account_absorb(account_for(sums, other->ledgers.items[account->ledger].dictionary,
					   groups[account->group]),
			       account);
}

void sums_note_settled(struct sums *sums)
{
	free_blocks(sums);
	sums->settled_bytes = sums->waiting_bytes = 0;
	vec_each(account, &sums->accounts)
		sums->settled_bytes += vec_bytes(&account->sums);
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

static int compare_accounts(const void *left, const void *right)
{
	const struct account *a = left, *b = right;
	return a->ledger != b->ledger ? COMPARE(a->ledger, b->ledger) : COMPARE(a->group, b->group);
}

static void find_stacks(struct account *account, const struct loan *loan, struct profile *profile)
{
	vec_each(sum, &account->sums) {
		uint32_t stack = loan_stack(loan, sum->key);
		if (sum->key && !stack)
			profile_add_loss(profile, STORE_LOST_STACKS, sum->count);
		sum->key = stack;
	}
}

bool sums_close(struct sums *sums, struct library *library, const struct store_reading *reading,
		struct profile *profile, struct error *err)
{
	set_periods(&sums->groups, profile);
	map_deinit(&sums->places);
	vec_sort(&sums->accounts, compare_accounts);
	struct account *accounts = sums->accounts.items;
	for (size_t first = 0, end = 0; first < sums->accounts.count;) {
		uint32_t highest = 0;
		while (end < sums->accounts.count &&
		       accounts[end].ledger == accounts[first].ledger) {
			highest = MAX(highest, accounts[end].highest);
			end++;
		}
		struct ledger *ledger = &sums->ledgers.items[accounts[first].ledger];
		if (!library_borrow(library, ledger->dictionary, highest, &ledger->loan, err) ||
		    !reading->check(reading->context, sums_bytes(sums), err))
			return false;
		for (; first < end; first++)
			find_stacks(&accounts[first], &ledger->loan, profile);
	}
	return true;
}

const struct account *sums_find(const struct sums *sums, uint32_t ledger, uint32_t group)
{
	return bsearch(&(struct account){ ledger, group }, sums->accounts.items,
		       sums->accounts.count, sizeof(struct account), compare_accounts);
}
