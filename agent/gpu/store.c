#include "agent/gpu/store.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>

#include "agent/gpu/ring.h"
#include "base/clock.h"

// A process's pod may become known, or opt out, while it runs.
#define BETWEEN_JUDGEMENTS SECOND

// A device's series are slow to go stale, to ride out a restart. A process's go soon after it.
#define STALE_PERIODS 5
#define STALE_AT_LEAST (5 * SECOND)
#define PROCESS_STALE_PERIODS 3
#define PROCESS_STALE_AT_LEAST (2 * SECOND)

bool gpu_series_is_fresh(const struct gpu_store *store, const struct gpu_series *series,
			 int64_t now)
{
	// Counters that take turns come less often than their probe is asked.
	int64_t limit = MAX(STALE_PERIODS * series->period, MIN(2 * series->gap, store->span));
	if (series->first.record.pid)
		limit = MAX(PROCESS_STALE_PERIODS * series->period, PROCESS_STALE_AT_LEAST);
	else
		limit = MAX(limit, STALE_AT_LEAST);
	return !series->superseded && now - series->latest.time <= limit;
}

static size_t *tally_of(struct gpu_account *account, const struct gpu_record *record)
{
	return record->pid ? &account->process_series : &account->series;
}

static bool is_hidden(const struct gpu_store *store, const struct gpu_reading *reading)
{
	if (!reading->record.pid || !store->censor.may_name)
		return false;
	char pid[16];
	snprintf(pid, sizeof(pid), "%u", reading->record.pid);
	const char *labels[] = { "pid",		  pid, "process", reading->process, "cgroup",
				 reading->cgroup, NULL };
	return !store->censor.may_name(store->censor.context, labels);
}

static struct gpu_series *add_series(struct gpu_store *store, struct gpu_account *account,
				     const struct gpu_reading *reading, uint32_t gpu,
				     struct error *err)
{
	const struct gpu_record *record = &reading->record;
	size_t limit = record->pid ? GPU_MAX_PROCESS_SERIES : GPU_MAX_SERIES;
	if (*tally_of(account, record) >= limit) {
		error_format(err, E2BIG, "there are more series than the limit of %zu", limit);
		return NULL;
	}
	if (!gpu_reading_check(reading, err))
		return NULL;
	struct gpu_series *series = mem_zeroed(1, sizeof(*series) + record->text_size);
	memcpy(series->text, reading->name, record->text_size); // The name is the first text.
	gpu_reading_parse(record, series->text, &series->first);
	series->metric = gpu_reading_metric(reading);
	series->key = gpu_reading_key(reading, gpu);
	series->gpu = gpu;
	series->payer = series->owner = account;
	++*tally_of(account, record);
	vec_push(&store->series, series);
	map_put_pointer(&store->by_key, series->key, series);
	return series;
}

static void destroy_series(struct gpu_series *series)
{
	vec_free(&series->waiting);
	free(series->metric);
	free(series);
}

static void drop_oldest(struct gpu_store *store, struct gpu_series *series, size_t count)
{
	vec_remove(&series->waiting, 0, count);
	series->payer->points -= count;
	store->dropped += count;
}

// By age, since a source may emit far more often than its probes are asked. They go several at
// once, to spread the cost of moving the rest.
static void make_room(struct gpu_store *store, struct gpu_series *series, int64_t now)
{
	const struct profile_point *points = series->waiting.items;
	size_t count = series->waiting.count, old = 0;
	if (count >= GPU_MAX_WAITING_POINTS)
		old = count / 8;
	else if (!count || now - points[0].time <= store->span + store->span / 8)
		return;
	while (old < count && now - points[old].time > store->span)
		old++;
	drop_oldest(store, series, old);
}

static void add_point(struct gpu_store *store, struct gpu_series *series,
		      const struct gpu_record *record)
{
	series->period = record->flags & GPU_FREQUENT ? store->frequent_period : store->period;
	series->gap = series->latest.time ? record->time - series->latest.time : 0;
	series->latest = (struct profile_point){ record->time, record->value };
	if (series->hidden)
		return;
	make_room(store, series, record->time);
	if (series->payer->points >= GPU_MAX_SOURCE_POINTS) {
		store->dropped++;
		return;
	}
	vec_push(&series->waiting, series->latest);
	series->payer->points++;
}

// Whether another source gives the series, and this reading would only double it.
static bool is_echo(const struct gpu_store *store, const struct gpu_series *series,
		    const struct gpu_account *account, int64_t time)
{
	return account != series->owner &&
	       (time <= series->latest.time ||
		(account->rank > series->owner->rank && gpu_series_is_fresh(store, series, time)));
}

static bool add_reading(struct gpu_store *store, struct gpu_account *account,
			const struct gpu_reading *reading, int64_t now, struct error *err)
{
	const struct gpu_record *record = &reading->record;
	uint32_t gpu = record->device < account->devices.count
			       ? account->devices.items[record->device]
			       : 0;
	if (!gpu && record->device != PERFSNAP_NO_DEVICE)
		return error_set(err, ENODEV, "its device was not added");
	if (!isfinite(record->value) || record->time <= 0 || record->time > now)
		return error_set(err, ERANGE, "it is not a finite number with a time");

	uint64_t key = gpu_reading_key(reading, gpu);
	struct gpu_series *series = map_get_pointer(&store->by_key, key);
	if (series && is_echo(store, series, account, record->time))
		return true;
	if (series && (strcmp(series->first.unit, reading->unit) != 0 ||
		       (series->first.record.flags ^ record->flags) & GPU_CUMULATIVE))
		return error_set(err, EINVAL, "its series has another unit, or other flags");
	if (series && record->time < series->latest.time)
		return error_set(err, ERANGE, "it is out of order");
	if (series && (strcmp(series->first.process, reading->process) != 0 ||
		       strcmp(series->first.cgroup, reading->cgroup) != 0)) {
		series->superseded = true;
		map_remove(&store->by_key, key);
		series = NULL;
	}
	if (!series && !(series = add_series(store, account, reading, gpu, err)))
		return false;
	series->owner = account;
	if (!series->judged || now - series->judged >= BETWEEN_JUDGEMENTS) {
		series->hidden = is_hidden(store, reading);
		series->judged = now;
	}
	add_point(store, series, record);
	return true;
}

void gpu_store_collect(struct gpu_store *store, struct gpu_shared *shared,
		       struct gpu_account *account)
{
	// In this order, since a device is added and a reading stamped before head moves.
	uint32_t head = shared->head, added = shared->device_count;
	int64_t now = clock_monotonic();
	for (struct gpu_positions *known = &account->devices;
	     known->count < MIN(added, PERFSNAP_MAX_DEVICES); known->count++)
		known->items[known->count] = gpu_roster_add(
			&store->roster, shared->devices[known->count], account->rank);

	struct gpu_record record;
	char text[GPU_MAX_TEXT];
	// The child can move the tail back, so the number of turns has a bound of its own.
	for (size_t turns = GPU_RING_BYTES / sizeof(record);
	     turns && gpu_ring_read(shared, head, &record, text); turns--) {
		struct gpu_reading reading;
		struct error err;
		if (record.flags == GPU_WARNING) {
			log_warning("%s: %.*s", account->title, (int)record.text_size, text);
		} else if (!gpu_reading_parse(&record, text, &reading)) {
			store->dropped++;
		} else if (!add_reading(store, account, &reading, now, &err)) {
			store->dropped++;
			if (log_is_due(&account->next_warning, 10 * MINUTE))
				log_warning("%s: dropped a reading of \"%s\": %s", account->title,
					    reading.name, err.text);
		}
	}
	store->dropped += atomic_exchange(&shared->counts.dropped, 0);
	store->failed += atomic_exchange(&shared->counts.failed, 0);
	store->by_fallback += atomic_exchange(&shared->counts.by_fallback, 0);
}

void gpu_store_retire(struct gpu_store *store, int64_t now)
{
	size_t kept = 0;
	vec_each(item, &store->series) {
		struct gpu_series *series = *item;
		bool done = series->first.record.pid && !series->waiting.count;
		if (gpu_series_is_fresh(store, series, now) ||
		    (!done && now - series->latest.time <= store->span)) {
			store->series.items[kept++] = series;
			continue;
		}
		drop_oldest(store, series, series->waiting.count);
		--*tally_of(series->payer, &series->first.record);
		if (!series->superseded)
			map_remove(&store->by_key, series->key);
		destroy_series(series);
	}
	store->series.count = kept;
}

void gpu_store_deinit(struct gpu_store *store)
{
	vec_each(series, &store->series)
		destroy_series(*series);
	vec_free(&store->series);
	vec_free(&store->roster);
	map_deinit(&store->by_key);
}
