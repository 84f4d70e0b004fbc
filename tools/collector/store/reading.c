#include "tools/collector/store/reading.h"

#include <errno.h>

#include "profile/grouping.h"
#include "profile/measure.h"
#include "tools/collector/store/adder.h"
#include "tools/collector/store/bare.h"
#include "tools/collector/store/linker.h"
#include "tools/collector/store/plan.h"
#include "tools/collector/store/state.h"
#include "tools/collector/store/summary.h"
#include "tools/collector/store/widest.h"

#define CHECK_EVERY 65536 // Samples, between looks at the query's limits.
#define RUN_SAMPLES 4096
#define MAX_LEDGERS UINT16_MAX

struct job {
	struct store *store;
	const struct store_reading *reading;
	struct plan plan;
	struct grouping grouping;
	const char *keep[GROUPING_MAX_KEYS + 1];

	struct merge *merge;
	struct linker linker;
	bool looking_ahead;

	struct sums sums;
	struct adder *adder;

	store_outline_visitor *visit;
	void *context;
};

static bool job_init(struct job *job, struct store *store, const struct store_reading *reading,
		     struct error *err)
{
	const struct view *view = reading->view;
	*job = (struct job){ store, reading,
			     .plan = { store->engine, view->since,
				       view->until ? view->until : INT64_MAX, PLAN_NO_ROLLUPS,
				       .context = job } };
	if (!grouping_init(&job->grouping, reading->keep, false, err))
		return false;
	memcpy(job->keep, job->grouping.keys, job->grouping.count * sizeof(*job->keep));
	return true;
}

static void job_deinit(struct job *job)
{
	grouping_deinit(&job->grouping);
	linker_deinit(&job->linker);
	sums_deinit(&job->sums);
	merge_destroy(job->merge);
}

static bool is_about(const struct job *job, const char *const *keys)
{
	for (const char *const *key = keys; *key; key++)
		for (const char *const *kept = job->keep; *kept; kept++)
			if (strcmp(*key, *kept) == 0)
				return true;
	return selector_mentions(job->reading->view->selector, keys);
}

// Whether each sample can be judged and added up by itself.
static bool is_additive(const struct job *job)
{
	return job->reading->keep && !view_needs_times(job->reading->view) &&
	       !is_about(job, merge_waker_keys);
}

static bool check(const struct job *job, struct error *err)
{
	size_t bytes = sums_bytes(&job->sums) + linker_bytes(&job->linker) +
		       (job->merge ? merge_bytes(job->merge) : 0);
	return job->reading->check(job->reading->context, bytes, err);
}

static bool merge_snapshot(void *context, const struct engine_snapshot *row, struct error *err)
{
	struct job *job = context;
	uint32_t highest;
	SCOPED(profile_release) struct profile *bare = bare_read(row, &highest);
	job->store->snapshots_read++;
	if (job->looking_ahead &&
	    (row->entry.start < job->reading->view->until || wait_event(bare) == WAIT_NO_EVENT))
		return check(job, err);
	struct merge_link link = { linker_link(&job->linker, bare, row->dictionary, highest, err) };
	return link.code && merge_add_linked(job->merge, bare, &link, err) && check(job, err);
}

static struct profile *merge_snapshots(struct job *job, struct error *err)
{
	const struct view *view = job->reading->view;
	struct plan *plan = &job->plan;
	job->merge = merge_create(view);
	job->linker = (struct linker){ job->store->library, merge_target(job->merge),
				       view->no_inline && !view->while_waiting_in };
	plan->snapshot = merge_snapshot;
	if (!plan_follow(plan, err))
		return NULL;
	// The snapshots after the range tell how its last waits ended.
	plan->since = plan->until;
	job->looking_ahead = true;
	if (merge_has_open_waits(job->merge) &&
	    !__builtin_add_overflow(plan->since, MAX(view->min_wait, WAIT_LOOK_AHEAD),
				    &plan->until) &&
	    !plan_follow(plan, err))
		return NULL;
	struct merge *merge = job->merge;
	job->merge = NULL;
	return merge_conclude(merge, err);
}

static bool sum_snapshot(void *context, const struct engine_snapshot *row, struct error *err)
{
	struct job *job = context;
	job->store->snapshots_read++;
	return adder_add_snapshot(job->adder, row, err);
}

static bool sum_rollup(void *context, struct rollup *rollup, struct error *err)
{
	struct job *job = context;
	job->store->rollups_read++;
	return adder_add_rollup(job->adder, rollup, err);
}

static bool sum_packed(void *context, const struct engine_rollup *row, int64_t first,
		       struct error *err)
{
	struct job *job = context;
	job->store->rollups_read++;
	return adder_add_packed(job->adder, row, first, err);
}

static bool add_up(struct job *job, struct error *err)
{
	job->adder = adder_create(job->reading, job->keep);
	bool ok = plan_follow(&job->plan, err) &&
		  adder_finish(job->adder, &job->merge, &job->sums, err);
	adder_destroy(job->adder);
	job->adder = NULL;
	return ok;
}

static struct profile_sample sample_of(const struct profile_sample *group, const struct sum *sum)
{
	struct profile_sample sample = *group;
	sample.stack = (uint32_t)sum->key;
	sample.count = sum->count;
	sample.weight = sum->weight;
	return sample;
}

static void drop_account(struct job *job, struct account *account)
{
	job->sums.settled_bytes -= vec_bytes(&account->sums);
	account_deinit(account);
}

static bool write_account(struct job *job, struct account *account, struct copier *copier,
			  struct error *err)
{
	struct profile *profile = copier->to;
	struct profile_sample group = groups_sample(&job->sums.groups, account->group);
	vec_each(sum, &account->sums) {
		struct profile_sample sample = sample_of(&group, sum);
		sample.stack = copier_stack(copier, sample.stack);
		vec_push(&profile->samples, sample);
		if (profile->samples.count % CHECK_EVERY == 0 && !check(job, err))
			return false;
	}
	drop_account(job, account);
	return true;
}

static bool write_all(struct job *job, struct profile *profile, struct error *err)
{
	struct account *accounts = job->sums.accounts.items;
	for (size_t at = 0; at < job->sums.accounts.count;) {
		uint32_t ledger = accounts[at].ledger;
		SCOPED(copier_deinit)
		struct copier copier =
			copier_over(&job->sums.ledgers.items[ledger].loan.dictionary.code, profile,
				    job->reading->view->no_inline);
		copier.distinct = job->sums.ledgers.count == 1 && !copier.no_inline;
		for (; at < job->sums.accounts.count && accounts[at].ledger == ledger; at++)
			if (!write_account(job, &accounts[at], &copier, err))
				return false;
	}
	return check(job, err);
}

// With one sample for each group, the profile can say which events will be shown.
static void list_groups(const struct job *job, struct profile *profile)
{
	for (uint32_t group = 0; group < job->sums.groups.keys.count; group++)
		vec_push(&profile->samples, groups_sample(&job->sums.groups, group));
}

static bool hand_over(struct job *job, struct profile *profile, struct error *err)
{
	const struct store_taker *taker = job->reading->taker;
	SCOPED(mem_release)
	struct profile_sample *samples = mem_zeroed(RUN_SAMPLES, sizeof(*samples));
	list_groups(job, profile);
	vec_each(account, &job->sums.accounts) {
		const struct ledger *ledger = &job->sums.ledgers.items[account->ledger];
		struct store_run run = { profile, &ledger->loan.dictionary.code, ledger->dictionary,
					 samples };
		for (size_t at = 0; at < account->sums.count;) {
			for (run.count = 0; run.count < RUN_SAMPLES && at < account->sums.count;
			     at++)
				samples[run.count++] =
					sample_of(&profile->samples.items[account->group],
						  &account->sums.items[at]);
			if (!taker->take(taker->context, &run, err) || !check(job, err))
				return false;
		}
		drop_account(job, account);
	}
	return true;
}

static bool write_widest(struct job *job, struct profile *profile, struct error *err)
{
	struct store_widest *widest = job->reading->widest;
	list_groups(job, profile);
	struct measure measure;
	if (!measure_init(&measure, profile,
			  widest->shown ? widest->shown : &(struct output_options){ "all" }, err))
		return false;
	profile->samples.count = 0;
	widest->applied = true;
	widest->least = INT64_MAX;
	for (uint32_t event = 0; event < profile->events.count; event++)
		if (measure.shown[event] && measure.sampled[event] &&
		    !widest_write(&job->sums, event, job->reading, profile, err))
			return false;
	// The others keep a sample each, so that a reader knows of them.
	for (uint32_t group = 0; group < job->sums.groups.keys.count; group++) {
		struct profile_sample sample = groups_sample(&job->sums.groups, group);
		if (!measure.shown[sample.event] && measure.sampled[sample.event])
			vec_push(&profile->samples, sample);
		measure.sampled[sample.event] = false;
	}
	return true;
}

static struct profile *sum(struct job *job, struct error *err)
{
	struct plan *plan = &job->plan;
	plan->top = is_about(job, merge_task_keys) ? PLAN_NO_ROLLUPS : ENGINE_TIERS - 1;
	plan->part = ENGINE_STACKS;
	plan->snapshot = sum_snapshot;
	plan->rollup = sum_rollup;
	plan->packed = sum_packed;
	bool ok = add_up(job, err);
	// A damaged rollup shows only after the plan has gone on. A second try unpacks each in its
	// turn, so that the plan can read the tier below in place of that one.
	plan->packed = NULL;
	if (!ok && (err->code != EBADMSG || job->merge || !add_up(job, err)))
		return NULL;
	struct profile *profile = merge_target(job->merge);
	if (job->sums.ledgers.count > MAX_LEDGERS) {
		error_format(err, EFBIG, "the range has more than %d dictionaries", MAX_LEDGERS);
		return NULL;
	}
	if (!sums_close(&job->sums, job->store->library, job->reading, profile, err) ||
	    !(job->reading->taker    ? hand_over
	      : job->reading->widest ? write_widest
				     : write_all)(job, profile, err))
		return NULL;
	struct merge *merge = job->merge;
	job->merge = NULL;
	return merge_conclude(merge, err);
}

struct profile *store_merge(struct store *store, const struct store_reading *reading,
			    struct error *err)
{
	SCOPED(job_deinit) struct job job;
	if (!job_init(&job, store, reading, err))
		return NULL;
	bool timeless = reading->view->drop_times && reading->view->drop_series;
	return timeless && is_additive(&job) ? sum(&job, err) : merge_snapshots(&job, err);
}

static bool outline_snapshot(void *context, const struct engine_snapshot *row, struct error *err)
{
	struct job *job = context;
	SCOPED(profile_release) struct profile *bare = bare_read(row, NULL);
	job->store->snapshots_read++;
	return job->visit(job->context, bare, false, err);
}

static bool outline_rollup(void *context, struct rollup *rollup, struct error *err)
{
	struct job *job = context;
	job->store->rollups_read++;
	if (!job->reading->summaries)
		summary_drop_details(rollup->profile);
	return job->visit(job->context, rollup->profile, true, err);
}

bool store_scan_outlines(struct store *store, const struct store_reading *reading,
			 store_outline_visitor *visit, void *context, struct error *err)
{
	SCOPED(job_deinit) struct job job;
	if (!job_init(&job, store, reading, err))
		return false;
	job.visit = visit;
	job.context = context;
	job.plan.part = ENGINE_OUTLINE;
	job.plan.snapshot = outline_snapshot;
	job.plan.rollup = outline_rollup;
	if (reading->step && is_additive(&job) && !is_about(&job, merge_task_keys))
		while (job.plan.top + 1 < ENGINE_TIERS &&
		       reading->step % rollup_step(job.plan.top + 1) == 0)
			job.plan.top++;
	return plan_follow(&job.plan, err);
}
