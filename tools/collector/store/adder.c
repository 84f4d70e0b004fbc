#include "tools/collector/store/adder.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include "tools/collector/store/bare.h"
#include "tools/collector/store/hands.h"

#define PIECES_ALONE 8 // That the caller's thread adds before it starts others.
// Bytes of pieces. With as many waiting, the caller adds the next one itself. Until then it goes on
// reading, which for a server is mostly waiting.
#define MAX_WAITING (16 * MIB)
#define MAX_UNSETTLED (64 * MIB) // Of one hand.
#define CHECK_EVERY MIB // Of growth, while accounts are settled.

// A stored row: a snapshot, or else a rollup's stacks. One that waits owns its data.
struct piece_of_work {
	struct engine_snapshot row;
	bool summed;
	int64_t first; // Of a rollup.
};

// One thread's share.
struct hand {
	struct adder *adder;
	pthread_t thread;
	struct merge *merge;
	struct sums sums;
	struct abacus abacus;
	size_t bytes;
	int64_t dictionary; // Of the snapshot at hand.
	const struct rollup *rollup; // Or the rollup.
};

struct adder {
	const struct store_reading *reading;
	const char *const *keep;
	struct hand hands[MAX_HANDS]; // The first is the caller's.
	size_t hand_count, pieces;
	_Atomic size_t bytes;
	struct sums *gathered; // At the end, all hands settle these accounts together.
	_Atomic size_t next_account;

	pthread_mutex_t lock; // Guards the rest.
	pthread_cond_t changed;
	VEC(struct piece_of_work) waiting;
	size_t waiting_bytes;
	bool ended, failed;
	struct error err;
};

struct adder *adder_create(const struct store_reading *reading, const char *const *keep)
{
	struct adder *adder = mem_zeroed(1, sizeof(*adder));
	*adder = (struct adder){
		reading, keep, { { adder, .merge = merge_create(reading->view) } }, 1
	};
	pthread_mutex_init(&adder->lock, NULL);
	pthread_cond_init(&adder->changed, NULL);
	return adder;
}

static void take_samples(void *context, const struct merge_taken *taken)
{
	struct hand *hand = context;
	uint32_t group = groups_find(&hand->sums.groups, &taken->sample, 0, taken->period);
	sums_add_samples(&hand->sums, group, hand->dictionary, taken->run, taken->run_count,
			 taken->goes_on);
}

static void take_section(void *context, const struct merge_taken *taken)
{
	struct hand *hand = context;
	struct rollup_section section = hand->rollup->sections.items[taken->sample.stack];
	uint32_t group = groups_find(&hand->sums.groups, &taken->sample, 0, section.period);
	sums_add_section(&hand->sums, group, section);
}

static bool check(struct adder *adder, size_t more, struct error *err)
{
	size_t bytes = atomic_fetch_add(&adder->bytes, more) + more;
	return adder->reading->check(adder->reading->context, bytes, err);
}

// Takes accounts from *next on. What they grow by counts for the hand.
static bool settle(struct hand *hand, struct sums *sums, _Atomic size_t *next, struct error *err)
{
	size_t grown = 0;
	for (size_t at; (at = (*next)++) < sums->accounts.count;) {
		struct account *account = &sums->accounts.items[at];
		size_t before = account->sums.count;
		account_settle(account, &hand->abacus);
		grown += (account->sums.count - MIN(before, account->sums.count)) *
			 sizeof(struct sum);
		if (grown < CHECK_EVERY)
			continue;
		hand->bytes += grown;
		if (!check(hand->adder, grown, err))
			return false;
		grown = 0;
	}
	return true;
}

// Of work that is put off, so that a query with little memory keeps most of it for totals.
static size_t at_most(const struct adder *adder, size_t bytes)
{
	size_t memory = adder->reading->memory;
	return memory ? MIN(bytes, memory / (2 * MAX_HANDS)) : bytes;
}

static bool add_profile(struct hand *hand, const struct profile *profile, bool summed,
			struct error *err)
{
	struct adder *adder = hand->adder;
	struct merge_link link = { NULL, summed ? take_section : take_samples, hand, adder->keep,
				   summed };
	if (!merge_add_linked(hand->merge, profile, &link, err))
		return false;
	if (hand->sums.waiting_bytes > at_most(adder, MAX_UNSETTLED)) {
		_Atomic size_t next = 0;
		if (!settle(hand, &hand->sums, &next, err))
			return false;
		sums_note_settled(&hand->sums);
	}
	size_t before = hand->bytes;
	hand->bytes = sums_bytes(&hand->sums) + merge_bytes(hand->merge);
	return check(adder, hand->bytes - before, err);
}

static bool add_rollup(struct hand *hand, const struct rollup *rollup, struct error *err)
{
	hand->rollup = rollup;
	return add_profile(hand, rollup->profile, true, err);
}

static bool add(struct hand *hand, const struct piece_of_work *piece, struct error *err)
{
	if (!piece->summed) {
		SCOPED(profile_release)
		struct profile *bare = bare_read(&piece->row, &(uint32_t){ 0 });
		hand->dictionary = piece->row.dictionary;
		return add_profile(hand, bare, false, err);
	}
	struct engine_rollup row = { .stacks = piece->row.data, .stacks_size = piece->row.size };
	SCOPED(rollup_deinit) struct rollup rollup = { 0 };
	if (!rollup_init(&rollup, &row, ENGINE_STACKS, err)) {
		err->code = EBADMSG;
		return false;
	}
	rollup_start_at(&rollup, piece->first);
	return add_rollup(hand, &rollup, err);
}

// Needs the lock.
static void fail(struct adder *adder, const struct error *err)
{
	if (!adder->failed)
		adder->err = *err;
	adder->failed = true;
}

// Until there are no more pieces, or one has failed.
static void *work(void *context)
{
	struct hand *hand = context;
	struct adder *adder = hand->adder;
	pthread_mutex_lock(&adder->lock);
	while (!adder->failed && (adder->waiting.count || !adder->ended)) {
		if (!adder->waiting.count) {
			pthread_cond_wait(&adder->changed, &adder->lock);
			continue;
		}
		struct piece_of_work piece = adder->waiting.items[--adder->waiting.count];
		adder->waiting_bytes -= sizeof(piece) + piece.row.size;
		pthread_mutex_unlock(&adder->lock);
		struct error err;
		bool ok = add(hand, &piece, &err);
		free((void *)piece.row.data);
		pthread_mutex_lock(&adder->lock);
		if (!ok)
			fail(adder, &err);
	}
	pthread_mutex_unlock(&adder->lock);
	return NULL;
}

static void call_for_hands(struct adder *adder)
{
	for (size_t wanted = hands_available(); adder->hand_count < wanted; adder->hand_count++) {
		struct hand *hand = &adder->hands[adder->hand_count];
		*hand = (struct hand){ adder, .merge = merge_create(adder->reading->view) };
		if (pthread_create(&hand->thread, NULL, work, hand))
			break;
	}
}

static bool share(struct adder *adder, struct piece_of_work *piece, struct error *err)
{
	if (++adder->pieces == PIECES_ALONE)
		call_for_hands(adder);
	pthread_mutex_lock(&adder->lock);
	bool failed = adder->failed;
	size_t waiting_bytes = adder->waiting_bytes + sizeof(*piece) + piece->row.size;
	bool handed =
		!failed && adder->hand_count > 1 && waiting_bytes < at_most(adder, MAX_WAITING);
	if (handed) {
		piece->row.data = mem_copy(piece->row.data, piece->row.size);
		vec_push(&adder->waiting, *piece);
		adder->waiting_bytes = waiting_bytes;
		pthread_cond_signal(&adder->changed);
	}
	if (failed)
		*err = adder->err;
	pthread_mutex_unlock(&adder->lock);
	return handed || (!failed && add(&adder->hands[0], piece, err));
}

bool adder_add_snapshot(struct adder *adder, const struct engine_snapshot *row, struct error *err)
{
	return share(adder, &(struct piece_of_work){ *row }, err);
}

bool adder_add_packed(struct adder *adder, const struct engine_rollup *row, int64_t first,
		      struct error *err)
{
	struct piece_of_work piece = { { .data = row->stacks, .size = row->stacks_size },
				       true,
				       first };
	return share(adder, &piece, err);
}

bool adder_add_rollup(struct adder *adder, const struct rollup *rollup, struct error *err)
{
	return add_rollup(&adder->hands[0], rollup, err);
}

static void end(struct adder *adder, bool abandon)
{
	pthread_mutex_lock(&adder->lock);
	bool already = adder->ended;
	adder->ended = true;
	adder->failed |= abandon;
	pthread_cond_broadcast(&adder->changed);
	pthread_mutex_unlock(&adder->lock);
	if (already)
		return;
	work(&adder->hands[0]);
	for (size_t i = 1; i < adder->hand_count; i++)
		pthread_join(adder->hands[i].thread, NULL);
}

void adder_destroy(struct adder *adder)
{
	if (!adder)
		return;
	end(adder, true);
	for (size_t i = 0; i < MAX_HANDS; i++) {
		merge_destroy(adder->hands[i].merge);
		sums_deinit(&adder->hands[i].sums);
		abacus_deinit(&adder->hands[i].abacus);
	}
	vec_each(piece, &adder->waiting)
		free((void *)piece->row.data);
	vec_free(&adder->waiting);
	pthread_cond_destroy(&adder->changed);
	pthread_mutex_destroy(&adder->lock);
	free(adder);
}

struct regrouping {
	struct groups *to;
	const struct groups *from;
	uint32_t *ids;
};

static void take_group(void *context, const struct merge_taken *taken)
{
	struct regrouping *r = context;
	uint32_t group = taken->sample.stack;
	r->ids[group] = groups_find(r->to, &taken->sample, 0, r->from->periods.items[group]);
}

// Moves a hand's description into `merge`, and its totals into `sums`.
static bool gather(struct hand *hand, struct merge *merge, struct sums *sums, struct error *err)
{
	struct profile *profile = merge_target(hand->merge);
	const struct groups *groups = &hand->sums.groups;
	if (!profile->end && !groups->keys.count)
		return true;
	for (uint32_t group = 0; group < groups->keys.count; group++) {
		struct profile_sample sample = groups_sample(groups, group);
		sample.stack = group;
		sample.weight = -(int64_t)groups->keys.items[group].negative;
		vec_push(&profile->samples, sample);
	}
	SCOPED(mem_release) uint32_t *ids = mem_zeroed(groups->keys.count, sizeof(*ids));
	struct merge_link link = { NULL, take_group,
				   &(struct regrouping){ &sums->groups, groups, ids },
				   hand->adder->keep, true };
	if (!merge_add_linked(merge, profile, &link, err))
		return false;
	sums_absorb(sums, &hand->sums, ids);
	return true;
}

static void *settle_gathered(void *context)
{
	struct hand *hand = context;
	struct adder *adder = hand->adder;
	struct error err;
	if (!settle(hand, adder->gathered, &adder->next_account, &err)) {
		pthread_mutex_lock(&adder->lock);
		fail(adder, &err);
		pthread_mutex_unlock(&adder->lock);
	}
	return NULL;
}

static bool gather_all(struct adder *adder, struct merge **merge, struct sums *sums,
		       struct error *err)
{
	struct hand *first = &adder->hands[0];
	if (adder->hand_count == 1) {
		*merge = first->merge;
		*sums = first->sums;
		first->merge = NULL;
		first->sums = (struct sums){ 0 };
		return true;
	}
	// What the hands hold has been through the view already.
	*merge = merge_create(&(struct view){ .drop_times = true });
	for (size_t i = 0; i < adder->hand_count; i++)
		if (!gather(&adder->hands[i], *merge, sums, err))
			return false;
	return true;
}

bool adder_finish(struct adder *adder, struct merge **merge, struct sums *sums, struct error *err)
{
	end(adder, false);
	if (!adder->failed) {
		if (!gather_all(adder, merge, sums, err))
			return false;
		adder->gathered = sums;
		hands_run(settle_gathered, adder->hands, adder->hand_count, sizeof(*adder->hands));
		sums_note_settled(sums);
	}
	if (adder->failed)
		*err = adder->err;
	return !adder->failed;
}
