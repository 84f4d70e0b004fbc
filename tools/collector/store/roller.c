#include "tools/collector/store/roller.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/log.h"
#include "base/units.h"
#include "tools/collector/store/bare.h"
#include "tools/collector/store/builder.h"

#define MEMORY (256 * MIB) // For the rollups that are being made at one time.
#define BATCH 32 // Buckets of the first tier that are read together; half as many of each next.
#define SWEEP_TURNS 40 // Of the thread, between looks at everything.
#define OVERDUE_TURNS 20 // After which another collector's buckets are taken on.
#define MAX_REMEMBERED 100000 // Sources, and buckets that cannot be rolled up.

struct roller {
	struct engine *engine;
	int64_t delay;
	pthread_t thread;
	atomic_bool stopping;
	_Atomic int64_t made;

	pthread_mutex_t lock; // Guards the next two.
	pthread_cond_t woken;
	struct map sources; // That this collector has written.
	int64_t oldest; // The earliest start that may need work, or INT64_MAX.

	pthread_mutex_t working; // Held for a pass, and guards the rest.
	struct map hopeless; // Digests.
};

struct pass {
	struct roller *roller;
	int64_t now;
	bool sweeping;
	int64_t oldest_left;
};

struct batch {
	struct roller *roller;
	const struct engine_tally *buckets; // Of one start.
	size_t count;
	struct builder *builders[BATCH];
	enum engine_part part;
};

static int compare_buckets(const void *left, const void *right)
{
	const struct engine_tally *a = left, *b = right;
	return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->source, b->source);
}

static struct builder *builder_of(const struct batch *batch, int64_t source)
{
	for (size_t i = 0; i < batch->count; i++)
		if (batch->buckets[i].source == source)
			return batch->builders[i];
	return NULL;
}

static bool goes_on(const struct roller *roller, struct error *err)
{
	return !roller->stopping || error_set(err, ECANCELED, "the collector is stopping");
}

static bool add_snapshot(void *context, const struct engine_snapshot *row, bool repeat,
			 struct error *err)
{
	struct batch *batch = context;
	struct builder *builder = builder_of(batch, row->source);
	if (builder)
		builder_add_snapshot(builder, row, repeat);
	return goes_on(batch->roller, err);
}

static bool add_rollup(void *context, const struct engine_rollup *row, struct error *err)
{
	struct batch *batch = context;
	struct builder *builder = builder_of(batch, row->source);
	if (builder)
		builder_add_rollup(builder, row, batch->part);
	return goes_on(batch->roller, err);
}

// `below` has the buckets of the tier below, for the same time.
static bool fill(struct batch *batch, int tier, const engine_tally_list *below, struct error *err)
{
	struct engine *engine = batch->roller->engine;
	int64_t start = batch->buckets[0].start, sources[BATCH];
	for (size_t i = 0; i < batch->count; i++)
		sources[i] = batch->buckets[i].source;
	if (!tier)
		return bare_scan(engine,
				 &(struct engine_scan){ start, start + engine_width(0), start,
							sources, batch->count },
				 add_snapshot, batch, err);
	engine_tally_list parts = { 0 };
	vec_each(part, below)
		if (part->rolled && builder_of(batch, part->source))
			vec_push(&parts, *part);
	bool ok = true;
	for (batch->part = 0; ok && parts.count && batch->part <= ENGINE_STACKS; batch->part++)
		ok = engine->ops->read_rollups(engine, tier - 1, parts.items, parts.count,
					       batch->part, add_rollup, batch, err);
	vec_free(&parts);
	return ok;
}

static void write_off(struct roller *roller, const struct engine_tally *bucket, const char *why)
{
	if (roller->hopeless.count >= MAX_REMEMBERED)
		map_deinit(&roller->hopeless);
	map_put(&roller->hopeless, (uint64_t)bucket->digest, 1);
	log_every(HOUR, LOG_LEVEL_WARNING,
		  "queries will read one sender's snapshots of %s whole: %s",
		  units_time(bucket->start).text, why);
}

// Those that need more than their share of the memory are left in `large`.
static bool make_batch(struct batch *batch, int tier, const engine_tally_list *below,
		       engine_tally_list *large, struct error *err)
{
	struct roller *roller = batch->roller;
	for (size_t i = 0; i < batch->count; i++)
		batch->builders[i] =
			builder_create(tier, &batch->buckets[i], MEMORY / batch->count);
	struct engine_rollup rows[BATCH];
	size_t made = 0;
	bool ok = fill(batch, tier, below, err);
	for (size_t i = 0; ok && i < batch->count; i++) {
		struct error why;
		if (builder_finish(batch->builders[i], &rows[made], &why))
			made++;
		else if (why.code == EFBIG && batch->count > 1)
			vec_push(large, batch->buckets[i]);
		else if (why.code != EAGAIN)
			write_off(roller, &batch->buckets[i], why.text);
	}
	ok = ok && (!made || roller->engine->ops->write_rollups(roller->engine, rows, made, err));
	roller->made += ok ? (int64_t)made : 0;
	for (size_t i = 0; i < batch->count; i++)
		builder_destroy(batch->builders[i]);
	return ok;
}

// Leaves those of which every part has a rollup.
static void keep_ready(engine_tally_list *buckets, const engine_tally_list *below)
{
	SCOPED(map_deinit) struct map unready = { 0 };
	vec_each(part, below)
		if (!part->rolled)
			map_put(&unready, (uint64_t)part->source, 1);
	size_t kept = 0;
	vec_each(bucket, buckets)
		if (!map_get(&unready, (uint64_t)bucket->source))
			buckets->items[kept++] = *bucket;
	buckets->count = kept;
}

// The buckets have one start.
static bool make(struct roller *roller, int tier, engine_tally_list *buckets, struct error *err)
{
	engine_tally_list below = { 0 }, large = { 0 };
	int64_t start = buckets->items[0].start;
	bool ok = !tier || roller->engine->ops->tally(roller->engine, tier - 1, start,
						      start + engine_width(tier), &below, err);
	keep_ready(buckets, &below);
	for (size_t at = 0, most = BATCH >> tier; ok && at < buckets->count; at += most)
		ok = make_batch(&(struct batch){ roller, buckets->items + at,
						 MIN(most, buckets->count - at) },
				tier, &below, &large, err);
	for (size_t at = 0; ok && at < large.count; at++)
		ok = make_batch(&(struct batch){ roller, large.items + at, 1 }, tier, &below,
				&large, err);
	vec_free(&below);
	vec_free(&large);
	return ok;
}

// Collectors that share an engine each see to the sources that they hear from.
static bool is_ours(const struct pass *pass, const struct engine_tally *bucket)
{
	struct roller *roller = pass->roller;
	if (!roller->engine->shared ||
	    (pass->sweeping && pass->now - bucket->last_received >= OVERDUE_TURNS * roller->delay))
		return true;
	pthread_mutex_lock(&roller->lock);
	bool ours = map_get(&roller->sources, (uint64_t)bucket->source);
	pthread_mutex_unlock(&roller->lock);
	return ours;
}

static bool is_due(struct pass *pass, int tier, const struct engine_tally *bucket)
{
	struct roller *roller = pass->roller;
	if (bucket->expiring || map_get(&roller->hopeless, (uint64_t)bucket->digest) ||
	    !is_ours(pass, bucket))
		return false;
	if (pass->now - roller->delay >= bucket->start + engine_width(tier) &&
	    pass->now - bucket->last_received >= roller->delay << tier)
		return true;
	pass->oldest_left = MIN(pass->oldest_left, bucket->start);
	return false;
}

// NOLINTNEXTLINE(misc-no-recursion): once for each tier.
static bool roll(struct pass *pass, int tier, int64_t from, int64_t to, struct error *err)
{
	struct engine *engine = pass->roller->engine;
	engine_tally_list buckets = { 0 }, due = { 0 };
	bool ok = goes_on(pass->roller, err) &&
		  engine->ops->tally(engine, tier, from, to, &buckets, err);
	vec_sort(&buckets, compare_buckets);
	// The newest first, since queries mostly ask for those.
	for (size_t end = buckets.count; ok && end;) {
		int64_t start = buckets.items[end - 1].start;
		bool any = false;
		for (due.count = 0; end && buckets.items[end - 1].start == start; end--) {
			const struct engine_tally *bucket = &buckets.items[end - 1];
			any |= !bucket->rolled;
			if (!bucket->rolled && is_due(pass, tier, bucket))
				vec_push(&due, *bucket);
		}
		if (any && tier)
			ok = roll(pass, tier - 1, start, start + engine_width(tier), err);
		ok = ok && (!due.count || make(pass->roller, tier, &due, err));
	}
	vec_free(&buckets);
	vec_free(&due);
	return ok;
}

static bool run_pass(struct roller *roller, int64_t now, bool sweeping, struct error *err)
{
	pthread_mutex_lock(&roller->working);
	pthread_mutex_lock(&roller->lock);
	int64_t from = sweeping ? 0 : roller->oldest;
	roller->oldest = INT64_MAX;
	pthread_mutex_unlock(&roller->lock);

	struct pass pass = { roller, now, sweeping, INT64_MAX };
	int top = ENGINE_TIERS - 1;
	bool ok = from > now || roll(&pass, top, from - from % engine_width(top), now, err);

	pthread_mutex_lock(&roller->lock);
	roller->oldest = MIN(roller->oldest, ok && from <= now ? pass.oldest_left : from);
	pthread_mutex_unlock(&roller->lock);
	pthread_mutex_unlock(&roller->working);
	return ok;
}

static void *keep_rolling(void *context)
{
	struct roller *roller = context;
	for (unsigned turn = 0; !roller->stopping; turn++) {
		struct error err;
		if (!run_pass(roller, clock_wall(), turn % SWEEP_TURNS == 0, &err) &&
		    !roller->stopping)
			log_every(HOUR, LOG_LEVEL_WARNING, "make rollups: %s", err.text);
		struct timespec until = clock_to_timespec(clock_monotonic() + roller->delay);
		pthread_mutex_lock(&roller->lock);
		if (!roller->stopping)
			pthread_cond_clockwait(&roller->woken, &roller->lock, CLOCK_MONOTONIC,
					       &until);
		pthread_mutex_unlock(&roller->lock);
	}
	return NULL;
}

struct roller *roller_create(struct engine *engine, int64_t delay, struct error *err)
{
	struct roller *roller = mem_zeroed(1, sizeof(*roller));
	roller->engine = engine;
	roller->delay = delay;
	roller->oldest = INT64_MAX;
	pthread_mutex_init(&roller->lock, NULL);
	pthread_mutex_init(&roller->working, NULL);
	pthread_cond_init(&roller->woken, NULL);
	if (!delay || !(errno = pthread_create(&roller->thread, NULL, keep_rolling, roller)))
		return roller;
	error_format(err, errno, "start a thread: %m");
	roller->delay = 0;
	roller_destroy(roller);
	return NULL;
}

void roller_destroy(struct roller *roller)
{
	if (!roller)
		return;
	pthread_mutex_lock(&roller->lock);
	roller->stopping = true;
	pthread_cond_signal(&roller->woken);
	pthread_mutex_unlock(&roller->lock);
	if (roller->delay)
		pthread_join(roller->thread, NULL);
	map_deinit(&roller->sources);
	map_deinit(&roller->hopeless);
	pthread_cond_destroy(&roller->woken);
	pthread_mutex_destroy(&roller->working);
	pthread_mutex_destroy(&roller->lock);
	free(roller);
}

void roller_note(struct roller *roller, int64_t source, int64_t start)
{
	pthread_mutex_lock(&roller->lock);
	if (roller->sources.count >= MAX_REMEMBERED)
		map_deinit(&roller->sources);
	map_put(&roller->sources, (uint64_t)source, 1);
	roller->oldest = MIN(roller->oldest, start);
	pthread_mutex_unlock(&roller->lock);
}

bool roller_sweep(struct roller *roller, int64_t now, struct error *err)
{
	return run_pass(roller, now, true, err);
}

int64_t roller_made(struct roller *roller)
{
	return roller->made;
}
