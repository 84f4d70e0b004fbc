#include "agent/gpu/store.h"

#include <math.h>

#include "base/clock.h"
#include "base/metrics.h"
#include "base/text.h"

#define STALE_PERIODS 5
#define STALE_AT_LEAST (5 * SECOND)

struct label_list {
	const char *texts[2 * GPU_MAX_LABELS + 1]; // Key, value, ..., NULL.
};

// The labels must end with a NUL.
static struct label_list split_labels(const struct gpu_series_info *info)
{
	struct label_list list = { 0 };
	const char *at = info->labels, *last = at + sizeof(info->labels) - 1;
	for (size_t i = 0; i < GPU_MAX_LABELS && at < last && *at; i++) {
		const char *value = at + strlen(at) + 1;
		if (value > last)
			break;
		list.texts[2 * i] = at;
		list.texts[2 * i + 1] = value;
		at = value + strlen(value) + 1;
	}
	return list;
}

static bool is_identifier(const char *text)
{
	return *text >= 'a' && !text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789_")];
}

// Whether it can go on /metrics without spoiling the page.
static bool is_well_formed(const struct gpu_series_info *info)
{
	if (info->name[sizeof(info->name) - 1] || info->unit[sizeof(info->unit) - 1] ||
	    info->help[sizeof(info->help) - 1] || info->labels[sizeof(info->labels) - 1])
		return false;
	struct label_list labels = split_labels(info);
	for (const char **pair = labels.texts; *pair; pair += 2)
		if (!is_identifier(pair[0]) || !text_is_clean(pair[1], strlen(pair[1])))
			return false;
	return is_identifier(info->name) && is_identifier(info->unit) &&
	       text_is_clean(info->help, strlen(info->help));
}

// Takes a copy, which the child cannot change once it is checked.
static uint32_t find_or_add(struct gpu_store *store, struct gpu_series_info info)
{
	for (size_t i = 0; i < store->series.count; i++)
		if (memcmp(&store->series.items[i].info, &info, sizeof(info)) == 0)
			return i + 1;
	if (store->series.count == GPU_MAX_SERIES || !is_well_formed(&info))
		return 0;
	vec_push(&store->series, (struct gpu_series){ .info = info });
	return store->series.count;
}

static int64_t period_of(const struct gpu_store *store, const struct gpu_series *series)
{
	return series->info.frequent ? store->frequent_period : store->period;
}

static void add_point(struct gpu_store *store, struct gpu_series *series,
		      struct profile_point point)
{
	size_t limit = MIN(store->span / period_of(store, series) + 8, GPU_MAX_WAITING_POINTS);
	if (series->waiting.count >= limit) {
		// Several at once, to spread the cost of moving the rest.
		vec_remove(&series->waiting, 0, limit / 8);
		store->dropped += limit / 8;
	}
	vec_push(&series->waiting, point);
	series->latest = point;
}

void gpu_store_collect(struct gpu_store *store, struct gpu_shared *shared, gpu_series_ids *ids)
{
	// In this order, since a series is declared and a reading stamped before head moves.
	uint32_t head = shared->head, tail = shared->tail;
	uint32_t declared = shared->series_count;
	int64_t now = clock_monotonic();

	while (ids->count < MIN(declared, GPU_MAX_SERIES))
		vec_push(ids, find_or_add(store, shared->series[ids->count]));
	if (head - tail > GPU_RING_READINGS)
		tail = head - GPU_RING_READINGS;
	for (; tail != head; tail++) {
		struct gpu_reading reading = shared->ring[tail % GPU_RING_READINGS];
		uint32_t id = reading.series - 1 < ids->count ? ids->items[reading.series - 1] : 0;
		struct gpu_series *series = id ? &store->series.items[id - 1] : NULL;
		if (series && isfinite(reading.value) && reading.time >= series->latest.time &&
		    reading.time <= now)
			add_point(store, series,
				  (struct profile_point){ reading.time, reading.value });
		else
			store->dropped++;
	}
	shared->tail = head;
	store->dropped += atomic_exchange(&shared->counts.dropped, 0);
	store->failed += atomic_exchange(&shared->counts.failed, 0);
	store->by_fallback += atomic_exchange(&shared->counts.by_fallback, 0);
}

static struct profile_series *series_in(struct profile *profile, const struct gpu_series_info *info)
{
	struct label_list list = split_labels(info);
	struct profile_label labels[GPU_MAX_LABELS];
	size_t count = 0;
	for (const char **pair = list.texts; *pair; pair += 2)
		labels[count++] = (struct profile_label){ profile_string(profile, pair[0]),
							  profile_string(profile, pair[1]) };
	return profile_series(profile, info->name, info->unit,
			      profile_label_set(profile, labels, count), info->cumulative);
}

// Returns how many.
static size_t copy_points(const struct gpu_series *series, int64_t end, int64_t wall_offset,
			  struct profile *profile)
{
	struct profile_series *out = NULL;
	size_t taken = 0;
	vec_each(point, &series->waiting) {
		if (point->time >= end)
			break;
		if (!taken++)
			out = series_in(profile, &series->info);
		vec_push(&out->points,
			 (struct profile_point){ point->time + wall_offset, point->value });
	}
	return taken;
}

void gpu_store_peek(const struct gpu_store *store, int64_t end, int64_t wall_offset,
		    struct profile *profile)
{
	vec_each(series, &store->series)
		copy_points(series, end, wall_offset, profile);
}

void gpu_store_drain(struct gpu_store *store, int64_t end, int64_t wall_offset,
		     struct profile *profile)
{
	vec_each(series, &store->series)
		vec_remove(&series->waiting, 0, copy_points(series, end, wall_offset, profile));
	profile_add_loss(profile, "dropped_gpu_readings", store->dropped - store->dropped_reported);
	store->dropped_reported = store->dropped;
}

static bool is_fresh(const struct gpu_store *store, const struct gpu_series *series, int64_t now)
{
	int64_t limit = MAX(STALE_PERIODS * period_of(store, series), STALE_AT_LEAST);
	return series->latest.time && now - series->latest.time <= limit;
}

bool gpu_store_utilization(const struct gpu_store *store, int64_t now, double *least, double *most)
{
	*least = INFINITY;
	*most = -INFINITY;
	vec_each(series, &store->series) {
		if (strcmp(series->info.name, "gpu_utilization") != 0 ||
		    !is_fresh(store, series, now))
			continue;
		*least = MIN(*least, series->latest.value);
		*most = MAX(*most, series->latest.value);
	}
	return *least <= *most;
}

// Writes the series at `first` and the later ones of its name, which Prometheus wants together.
static void write_family(const struct gpu_store *store, size_t first, int64_t now, bool *written,
			 struct buf *out)
{
	const struct gpu_series_info *info = &store->series.items[first].info;
	bool plain = strcmp(info->unit, "count") == 0;
	SCOPED(mem_release)
	char *name = mem_printf("perfsnap_%s%s%s%s", info->name, plain ? "" : "_",
				plain ? "" : info->unit, info->cumulative ? "_total" : "");
	metrics_header(out, name, info->cumulative ? "counter" : "gauge", info->help);
	for (size_t i = first; i < store->series.count; i++) {
		const struct gpu_series *series = &store->series.items[i];
		if (strcmp(series->info.name, info->name) != 0 || !is_fresh(store, series, now))
			continue;
		struct label_list labels = split_labels(&series->info);
		metrics_value(out, name, labels.texts, series->latest.value);
		written[i] = true;
	}
}

void gpu_store_write_metrics(const struct gpu_store *store, int64_t now, struct buf *out)
{
	bool written[GPU_MAX_SERIES] = { 0 };
	for (size_t i = 0; i < store->series.count; i++)
		if (!written[i] && is_fresh(store, &store->series.items[i], now))
			write_family(store, i, now, written, out);
	metrics_counter(out, "perfsnap_gpu_dropped_readings_total",
			"GPU readings that were taken but found no room.", (double)store->dropped);
	metrics_counter(out, "perfsnap_gpu_failed_reads_total",
			"Questions to a GPU that got an error or a senseless answer.",
			(double)store->failed);
	metrics_counter(out, "perfsnap_gpu_fallback_reads_total",
			"Questions to a GPU that were answered without the vendor's library.",
			(double)store->by_fallback);
}

void gpu_store_deinit(struct gpu_store *store)
{
	vec_each(series, &store->series)
		vec_free(&series->waiting);
	vec_free(&store->series);
}
