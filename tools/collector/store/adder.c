#include "tools/collector/store/adder.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "tools/collector/store/bare.h"

#define MAX_HANDS 4 // Each has sums of its own, so more would cost more memory than they save time.
#define PIECES_ALONE 32 // That the caller's thread adds before it starts others.
#define MAX_WAITING 16 // Pieces. With as many waiting, the caller adds the next one itself.
#define MAX_WAITING_PIECE (4 * MIB)

// A snapshot, whose data it owns, or else a rollup.
struct piece_of_work {
	struct engine_snapshot row;
	struct rollup rollup;
};

// One thread's share.
struct hand {
	struct adder *adder;
	pthread_t thread;
	struct merge *merge;
	struct sums sums;
	size_t bytes;
	struct ledger *ledger; // Of the snapshot at hand.
	const struct rollup *rollup; // Or the rollup.
};

struct adder {
	const struct store_reading *reading;
	const char *const *keep;
	struct hand hands[MAX_HANDS]; // The first is the caller's.
	size_t hand_count, pieces;
	_Atomic size_t bytes;

	pthread_mutex_t lock; // Guards the rest.
	pthread_cond_t changed;
	VEC(struct piece_of_work) waiting;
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
	uint64_t group = groups_find(&hand->sums.groups, &taken->sample, 0, taken->period);
	for (const struct profile_sample *at = taken->run; at < taken->run + taken->run_count; at++)
		sums_add(hand->ledger, group << 32 | at->stack, taken->goes_on ? 0 : at->count,
			 at->weight);
}

static void take_section(void *context, const struct merge_taken *taken)
{
	struct hand *hand = context;
	struct rollup_section section = hand->rollup->sections.items[taken->sample.stack];
	uint32_t group = groups_find(&hand->sums.groups, &taken->sample, 0, section.period);
	sums_add_section(&hand->sums, group, section);
}

static bool add(struct hand *hand, const struct piece_of_work *piece, struct error *err)
{
	struct adder *adder = hand->adder;
	bool summed = piece->rollup.profile;
	SCOPED(profile_release)
	struct profile *bare = summed ? NULL : bare_read(&piece->row, &(uint32_t){ 0 });
	hand->ledger = summed ? NULL : sums_ledger(&hand->sums, piece->row.dictionary);
	hand->rollup = &piece->rollup;
	struct merge_link link = { NULL, summed ? take_section : take_samples, hand, adder->keep,
				   summed };
	if (!merge_add_linked(hand->merge, summed ? piece->rollup.profile : bare, &link, err))
		return false;
	size_t before = hand->bytes;
	hand->bytes = sums_bytes(&hand->sums) + merge_bytes(hand->merge);
	adder->bytes += hand->bytes - before;
	return adder->reading->check(adder->reading->context, atomic_load(&adder->bytes), err);
}

static void discard(struct piece_of_work *piece)
{
	free((void *)piece->row.data);
	rollup_deinit(&piece->rollup);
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
		pthread_mutex_unlock(&adder->lock);
		struct error err;
		bool ok = add(hand, &piece, &err);
		discard(&piece);
		pthread_mutex_lock(&adder->lock);
		if (!ok && !adder->failed)
			adder->err = err;
		adder->failed |= !ok;
	}
	bool failed = adder->failed;
	pthread_mutex_unlock(&adder->lock);
	if (!failed)
		sums_settle(&hand->sums);
	return NULL;
}

static void call_for_hands(struct adder *adder)
{
	cpu_set_t cpus;
	size_t wanted = sched_getaffinity(0, sizeof(cpus), &cpus) ? MAX_HANDS : CPU_COUNT(&cpus);
	for (; adder->hand_count < MIN(wanted, MAX_HANDS); adder->hand_count++) {
		struct hand *hand = &adder->hands[adder->hand_count];
		*hand = (struct hand){ adder, .merge = merge_create(adder->reading->view) };
		if (pthread_create(&hand->thread, NULL, work, hand))
			break;
	}
}

// Takes what the piece's rollup holds, if it hands it on.
static bool share(struct adder *adder, struct piece_of_work *piece, struct error *err)
{
	if (++adder->pieces == PIECES_ALONE)
		call_for_hands(adder);
	pthread_mutex_lock(&adder->lock);
	bool failed = adder->failed;
	bool handed = !failed && adder->hand_count > 1 && adder->waiting.count < MAX_WAITING &&
		      piece->row.size + piece->rollup.plain.size < MAX_WAITING_PIECE;
	if (handed) {
		piece->row.data = mem_copy(piece->row.data, piece->row.size);
		vec_push(&adder->waiting, *piece);
		piece->rollup = (struct rollup){ 0 };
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

bool adder_add_rollup(struct adder *adder, struct rollup *rollup, struct error *err)
{
	struct piece_of_work piece = { .rollup = *rollup };
	bool ok = share(adder, &piece, err);
	*rollup = piece.rollup;
	return ok;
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
	}
	vec_each(piece, &adder->waiting)
		discard(piece);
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

bool adder_finish(struct adder *adder, struct merge **merge, struct sums *sums, struct error *err)
{
	end(adder, false);
	if (adder->failed) {
		*err = adder->err;
		return false;
	}
	struct hand *first = &adder->hands[0];
	if (adder->hand_count == 1) {
		*merge = first->merge;
		*sums = first->sums;
		*first = (struct hand){ 0 };
		return true;
	}
	// What the hands hold has been through the view already.
	*merge = merge_create(&(struct view){ .drop_times = true });
	for (size_t i = 0; i < adder->hand_count; i++)
		if (!gather(&adder->hands[i], *merge, sums, err))
			return false;
	return true;
}
