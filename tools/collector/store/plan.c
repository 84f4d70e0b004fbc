#include "tools/collector/store/plan.h"

#include "base/log.h"
#include "tools/collector/store/bare.h"

// Snapshots that start in [from, to).
struct region {
	int64_t from, to;
	const int64_t *sources; // In order; or NULL for all.
	size_t source_count;
};

struct level {
	const struct plan *plan;
	engine_tally_list buckets; // In order. `rolled` is true of those that have been read.
};

static int compare_sources(const void *left, const void *right)
{
	return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

static int compare_buckets(const void *left, const void *right)
{
	const struct engine_tally *a = left, *b = right;
	return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->source, b->source);
}

static bool visit_snapshot(void *context, const struct engine_snapshot *row, bool repeat,
			   struct error *err)
{
	const struct plan *plan = context;
	return repeat || plan->snapshot(plan->context, row, err);
}

static bool visit_rollup(void *context, const struct engine_rollup *row, struct error *err)
{
	struct level *level = context;
	const struct plan *plan = level->plan;
	struct engine_tally *bucket =
		bsearch(&(struct engine_tally){ row->source, row->start }, level->buckets.items,
			level->buckets.count, sizeof(*bucket), compare_buckets);
	if (!bucket || bucket->rolled)
		return true;
	if (plan->packed) {
		bucket->rolled = true;
		return plan->packed(plan->context, row, bucket->first, err);
	}
	SCOPED(rollup_deinit) struct rollup rollup = { 0 };
	if (!rollup_init(&rollup, row, plan->part, err)) {
		log_every(MINUTE, LOG_LEVEL_WARNING, "a rollup cannot be read: %s", err->text);
		return true;
	}
	rollup_start_at(&rollup, bucket->first);
	bucket->rolled = true;
	return plan->rollup(plan->context, &rollup, err);
}

static bool read_level(struct level *level, int tier, struct region region, struct error *err)
{
	const struct plan *plan = level->plan;
	struct engine *engine = plan->engine;
	engine_tally_list *buckets = &level->buckets, usable = { 0 };
	if (!engine->ops->tally(engine, tier, region.from, region.to, buckets, err))
		return false;
	vec_sort(buckets, compare_buckets);
	size_t kept = 0;
	vec_each(bucket, buckets) {
		if (region.sources && !bsearch(&bucket->source, region.sources, region.source_count,
					       sizeof(*region.sources), compare_sources))
			continue;
		if (bucket->rolled && bucket->last <= plan->until)
			vec_push(&usable, *bucket);
		bucket->rolled = false;
		buckets->items[kept++] = *bucket;
	}
	buckets->count = kept;
	bool ok =
		!usable.count || engine->ops->read_rollups(engine, tier, usable.items, usable.count,
							   plan->part, visit_rollup, level, err);
	vec_free(&usable);
	return ok;
}

static bool cover(const struct plan *plan, int tier, struct region region, struct error *err);

// Neighbouring starts at which no rollup was read go down together.
// NOLINTNEXTLINE(misc-no-recursion): once for each tier.
static bool cover_the_rest(const struct level *level, int tier, struct region region,
			   struct error *err)
{
	const struct engine_tally *bucket = level->buckets.items, *end = bucket;
	end += level->buckets.count;
	VEC(int64_t) sources = { 0 };
	region.to = region.from;
	bool ok = true;
	while (ok && bucket < end) {
		int64_t start = bucket->start, next = start + engine_width(tier);
		bool any_read = false;
		for (sources.count = 0; bucket < end && bucket->start == start; bucket++) {
			any_read |= bucket->rolled;
			if (!bucket->rolled)
				vec_push(&sources, bucket->source);
		}
		if (any_read) {
			struct region some = { start, next, sources.items, sources.count };
			ok = cover(level->plan, tier - 1, region, err) &&
			     (!sources.count || cover(level->plan, tier - 1, some, err));
			region.from = next;
		}
		region.to = next;
	}
	vec_free(&sources);
	return ok && cover(level->plan, tier - 1, region, err);
}

// NOLINTNEXTLINE(misc-no-recursion): once for each tier.
static bool cover(const struct plan *plan, int tier, struct region region, struct error *err)
{
	if (region.from >= region.to)
		return true;
	if (tier < 0)
		return bare_scan(plan->engine,
				 &(struct engine_scan){ region.from, region.to, plan->since,
							region.sources, region.source_count },
				 visit_snapshot, (void *)plan, err);
	// The whole buckets in it.
	int64_t width = engine_width(tier), from = MAX(region.from, plan->since);
	struct region before = region, within = region, after = region;
	within.to = after.from = region.to - region.to % width;
	if (from >= within.to || from + (width - from % width) % width == within.to)
		return cover(plan, tier - 1, region, err);
	within.from = before.to = from + (width - from % width) % width;

	// The ends go first. Their snapshots take longest to unpack, which other threads can do
	// while this one waits for the engine.
	struct level level = { plan };
	bool ok = cover(plan, tier - 1, before, err) && cover(plan, tier - 1, after, err) &&
		  read_level(&level, tier, within, err) &&
		  (!level.buckets.count || cover_the_rest(&level, tier, within, err));
	vec_free(&level.buckets);
	return ok;
}

bool plan_follow(const struct plan *plan, struct error *err)
{
	// From 0, because a snapshot may start long before the range and reach into it.
	return cover(plan, plan->top, (struct region){ 0, plan->until }, err);
}
