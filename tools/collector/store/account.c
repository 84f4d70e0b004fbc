#include "tools/collector/store/account.h"

#include "tools/collector/store/dictionary.h"

#define MAX_COUNTED (64 * MIB) // Of batches. Two bytes count at most 127, so no bead overflows.

struct bead {
	uint32_t place; // One more than that of its number in the sums, or 0.
	uint32_t count;
};

void account_deinit(struct account *account)
{
	vec_free(&account->sums);
	vec_free(&account->batches);
}

void account_absorb(struct account *account, struct account *other)
{
	if (!account->sums.count) {
		vec_free(&account->sums);
		account->sums = other->sums;
		other->sums = (sum_list){ 0 };
	}
	vec_each(sum, &other->sums)
		vec_push(&account->sums, *sum);
	vec_each(batch, &other->batches)
		vec_push(&account->batches, *batch);
	account->settled = false;
	account_deinit(other);
}

void abacus_deinit(struct abacus *abacus)
{
	vec_free(&abacus->sums);
	vec_free(&abacus->counted);
	free(abacus->beads);
	*abacus = (struct abacus){ 0 };
}

// Not by realloc(), which would break up its huge pages.
static void widen(struct abacus *abacus, size_t number)
{
	SCOPED(mem_release) struct bead *old = abacus->beads;
	abacus->numbers = MIN(2 * number, DICTIONARY_MAX_ROWS) + 1;
	abacus->beads = mem_zeroed(abacus->numbers, sizeof(*old));
	vec_each(sum, &abacus->sums)
		abacus->beads[sum->key] = old[sum->key];
	vec_each(counted, &abacus->counted)
		abacus->beads[*counted] = old[*counted];
}

static inline void add_sum(struct abacus *abacus, struct sum more)
{
	more.key = MIN(more.key, DICTIONARY_MAX_ROWS); // No dictionary has this one.
	if (more.key >= abacus->numbers)
		widen(abacus, more.key);
	uint32_t *place = &abacus->beads[more.key].place;
	if (*place) {
		sum_add(&abacus->sums.items[*place - 1], more.count, more.weight);
	} else {
		vec_push(&abacus->sums, more);
		*place = (uint32_t)abacus->sums.count;
	}
}

static void weigh_counts(struct abacus *abacus)
{
	vec_each(number, &abacus->counted) {
		struct sum sum = { *number, abacus->beads[*number].count };
		if (__builtin_mul_overflow(sum.count, abacus->each, &sum.weight))
			sum.weight = abacus->each < 0 ? INT64_MIN : INT64_MAX;
		abacus->beads[*number].count = 0;
		add_sum(abacus, sum);
	}
	abacus->counted.count = abacus->counted_bytes = 0;
}

// `count` is above 0. Returns the new end of the numbers that are counted, which has room.
static inline uint32_t *count_in(struct bead *beads, uint32_t *end, uint32_t number, uint32_t count)
{
	uint32_t before = beads[number].count;
	beads[number].count = before + count;
	*end = number;
	return end + !before;
}

// Counts a section's entries after *last, for as long as they are like nearly all: a difference of
// one byte or two, and a count of one byte. rollup_next() reads the others.
static void count_entries(struct abacus *abacus, struct cursor *in, struct sum *last)
{
	struct bead *beads = abacus->beads;
	uint32_t *end = abacus->counted.items + abacus->counted.count;
	const uint8_t *at = in->data + in->pos, *stop = in->data + MAX(in->size, 2) - 2;
	size_t number = last->key, numbers = abacus->numbers;
	while (at < stop) {
		size_t more = at[0] >> 7, high = at[1] & -more, count = at[1 + more];
		size_t next = number + (at[0] & 0x7f) + (high << 7);
		if ((high | count) >= 0x80 || !count || next >= numbers)
			break;
		at += 2 + more;
		number = next;
		end = count_in(beads, end, (uint32_t)number, (uint32_t)count);
	}
	in->pos = (size_t)(at - in->data);
	last->key = number;
	abacus->counted.count = (size_t)(end - abacus->counted.items);
}

static void add_batch(struct abacus *abacus, const struct batch *batch)
{
	bool counting = batch->each && batch->size <= MAX_COUNTED;
	if (counting) {
		if (batch->each != abacus->each ||
		    abacus->counted_bytes + batch->size > MAX_COUNTED)
			weigh_counts(abacus);
		abacus->each = batch->each;
		abacus->counted_bytes += batch->size;
		vec_reserve(&abacus->counted, batch->size / 2 + 1); // No entry is shorter.
	}
	if (batch->is_section) {
		struct rollup_section section = { .each = batch->each,
						  .entries =
							  cursor_over(batch->data, batch->size) };
		for (struct sum entry = { 0 }; rollup_next(&section, &entry);) {
			add_sum(abacus, entry);
			if (counting)
				count_entries(abacus, &section.entries, &entry);
		}
		return;
	}
	const uint32_t *number = batch->data, *last = number + batch->size / sizeof(*number);
	for (; number < last; number++) {
		uint32_t *first = abacus->counted.items;
		if (counting && *number < abacus->numbers)
			abacus->counted.count =
				(size_t)(count_in(abacus->beads, first + abacus->counted.count,
						  *number, 1) -
					 first);
		else
			add_sum(abacus, (struct sum){ *number, 1, batch->each });
	}
}

void account_settle(struct account *account, struct abacus *abacus)
{
	if (account->settled)
		return;
	vec_each(sum, &account->sums)
		add_sum(abacus, *sum);
	vec_each(batch, &account->batches)
		add_batch(abacus, batch);
	weigh_counts(abacus);

	struct sum all = { 0 };
	vec_each(sum, &abacus->sums) {
		abacus->beads[sum->key].place = 0;
		all.key = MAX(all.key, sum->key);
		sum_add(&all, sum->count, sum->weight);
	}
	size_t count = abacus->sums.count;
	abacus->sums.count = 0;
	account_deinit(account);
	*account = (struct account){
		account->ledger,
		account->group,
		{ mem_copy(abacus->sums.items, count * sizeof(struct sum)), count, count },
		.settled = true,
		.highest = (uint32_t)all.key,
		.count = all.count,
		.weight = all.weight,
	};
}
