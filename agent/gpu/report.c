#include "agent/gpu/report.h"

#include <math.h>
#include <stdio.h>

#include "agent/gpu/sources.h"
#include "base/metrics.h"

#define MAX_ALL_LABELS (GPU_MAX_LABELS + 7)

struct label_list {
	const char *texts[2 * MAX_ALL_LABELS + 1]; // Key, value, ..., NULL.
	size_t count;
	char pid[16];
};

static void add_label(struct label_list *list, const char *key, const char *value)
{
	if (!*value)
		return;
	list->texts[2 * list->count] = key;
	list->texts[2 * list->count++ + 1] = value;
}

static void list_labels(const struct gpu_store *store, const struct gpu_series *series,
			struct label_list *list)
{
	*list = (struct label_list){ 0 };
	if (series->gpu) {
		const struct gpu_known *known = &store->roster.items[series->gpu - 1];
		add_label(list, "gpu", known->number);
		add_label(list, "vendor", known->device.vendor);
		add_label(list, "model", known->device.model);
		add_label(list, "pci", known->device.pci);
	}
	if (series->first.record.pid) {
		snprintf(list->pid, sizeof(list->pid), "%u", series->first.record.pid);
		add_label(list, "pid", list->pid);
		add_label(list, "process", series->first.process);
		add_label(list, "cgroup", series->first.cgroup);
	}
	for (const char *const *pair = series->first.labels; *pair; pair += 2)
		add_label(list, pair[0], pair[1]);
}

static struct profile_series *series_in(struct profile *profile, const struct gpu_store *store,
					const struct gpu_series *series)
{
	struct label_list list;
	list_labels(store, series, &list);
	struct profile_label labels[MAX_ALL_LABELS];
	for (size_t i = 0; i < list.count; i++)
		labels[i] =
			(struct profile_label){ profile_string(profile, list.texts[2 * i]),
						profile_string(profile, list.texts[2 * i + 1]) };
	return profile_series(profile, series->first.name, series->first.unit,
			      profile_label_set(profile, labels, list.count),
			      series->first.record.flags & GPU_CUMULATIVE);
}

// Returns how many.
static size_t copy_points(const struct gpu_store *store, const struct gpu_series *series,
			  int64_t end, int64_t wall_offset, struct profile *profile)
{
	struct profile_series *out = NULL;
	size_t taken = 0;
	vec_each(point, &series->waiting) {
		if (point->time >= end)
			break;
		if (!taken++)
			out = series_in(profile, store, series);
		vec_push(&out->points,
			 (struct profile_point){ point->time + wall_offset, point->value });
	}
	return taken;
}

void gpu_report_peek(const struct gpu_store *store, int64_t end, int64_t wall_offset,
		     struct profile *profile)
{
	vec_each(series, &store->series)
		copy_points(store, *series, end, wall_offset, profile);
}

void gpu_report_drain(struct gpu_store *store, int64_t end, int64_t wall_offset,
		      struct profile *profile)
{
	vec_each(series, &store->series) {
		size_t taken = copy_points(store, *series, end, wall_offset, profile);
		vec_remove(&(*series)->waiting, 0, taken);
		(*series)->payer->points -= taken;
	}
	profile_add_loss(profile, "dropped_gpu_readings", store->dropped - store->dropped_reported);
	store->dropped_reported = store->dropped;
}

static bool is_shown(const struct gpu_store *store, const struct gpu_series *series, int64_t now)
{
	return !series->hidden && gpu_series_is_fresh(store, series, now);
}

static bool is_current(const struct gpu_store *store, const struct gpu_series *series,
		       enum gpu_metric_id metric, int64_t now)
{
	return strcmp(series->first.name, gpu_metrics[metric].name) == 0 &&
	       is_shown(store, series, now);
}

bool gpu_report_utilization(const struct gpu_store *store, int64_t now, double *least, double *most)
{
	*least = INFINITY;
	*most = -INFINITY;
	vec_each(series, &store->series) {
		if (!is_current(store, *series, GPU_UTILIZATION, now))
			continue;
		*least = MIN(*least, (*series)->latest.value);
		*most = MAX(*most, (*series)->latest.value);
	}
	return *least <= *most;
}

static int compare_pids(const void *a, const void *b)
{
	return COMPARE(*(const int32_t *)a, *(const int32_t *)b);
}

void gpu_report_holders(const struct gpu_store *store, int64_t now, gpu_pid_list *out)
{
	out->count = 0;
	vec_each(series, &store->series)
		if ((*series)->first.record.pid &&
		    is_current(store, *series, GPU_PROCESS_MEMORY, now))
			vec_push(out, (int32_t)(*series)->first.record.pid);
	vec_sort(out, compare_pids);
	size_t kept = 0;
	vec_each(pid, out)
		if (!kept || *pid != out->items[kept - 1])
			out->items[kept++] = *pid;
	out->count = kept;
}

// Prometheus wants the series of a name together. Within it, the oldest goes first.
static int compare_places(const void *a, const void *b)
{
	struct gpu_series *const *first = *(struct gpu_series *const *const *)a;
	struct gpu_series *const *second = *(struct gpu_series *const *const *)b;
	int order = strcmp((*first)->metric, (*second)->metric);
	return order ? order : COMPARE(first, second);
}

static void write_header(const struct gpu_series *series, struct buf *out)
{
	SCOPED(buf_deinit) struct buf help = { 0 };
	for (const char *at = series->first.help; *at; at++)
		buf_printf(&help, "%s%c", *at == '\\' ? "\\" : "", *at);
	metrics_header(out, series->metric,
		       series->first.record.flags & GPU_CUMULATIVE ? "counter" : "gauge",
		       buf_text(&help));
}

void gpu_report_metrics(const struct gpu_store *store, int64_t now, struct buf *out)
{
	VEC(struct gpu_series *const *) places = { 0 };
	vec_each(series, &store->series)
		if (is_shown(store, *series, now))
			vec_push(&places, series);
	vec_sort(&places, compare_places);
	const char *family = "";
	vec_each(place, &places) {
		const struct gpu_series *series = **place;
		if (strcmp(family, series->metric) != 0)
			write_header(series, out);
		family = series->metric;
		struct label_list labels;
		list_labels(store, series, &labels);
		metrics_value(out, family, labels.texts, series->latest.value);
	}
	vec_free(&places);
	metrics_counter(out, "perfsnap_gpu_dropped_readings_total",
			"GPU readings that were malformed or found no room.",
			(double)store->dropped);
	metrics_counter(out, "perfsnap_gpu_failed_reads_total",
			"Questions to a GPU that got an error or a senseless answer.",
			(double)store->failed);
	metrics_counter(out, "perfsnap_gpu_fallback_reads_total",
			"Questions to a GPU that were answered without the vendor's library.",
			(double)store->by_fallback);
}
