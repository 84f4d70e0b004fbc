// OpenTelemetry metrics: the host is the resource, and a series' labels are on each of its points.
#include "otlp_metrics.pb-c.h"
#include "profile/backend_writers.h"
#include "profile/message.h"
#include "profile/otlp_labels.h"

#define CREATE(arena, type) message_create(arena, &otlp_metrics__##type##__descriptor)
#define CUMULATIVE 2

static const struct {
	const char *ours, *ucum;
} units[] = {
	{ "count", "" },      { "percent", "%" }, { "bytes", "By" },	   { "hertz", "Hz" },
	{ "watts", "W" },     { "joules", "J" },  { "volts", "V" },	   { "amperes", "A" },
	{ "celsius", "Cel" }, { "seconds", "s" }, { "nanoseconds", "ns" }, { "ratio", "1" },
};

static const char *ucum_unit(const char *unit)
{
	for (size_t i = 0; i < ARRAY_SIZE(units); i++)
		if (strcmp(unit, units[i].ours) == 0)
			return units[i].ucum;
	return unit;
}

static bool is_one_metric(const struct profile_series *a, const struct profile_series *b)
{
	return a->name == b->name && a->unit == b->unit && a->cumulative == b->cumulative;
}

static void add_points(struct arena *arena, const struct profile *profile,
		       const struct profile_series *series, OtlpMetrics__Points *out)
{
	struct otlp_attributes attributes = otlp_attributes_of(arena, profile, series->labels);
	vec_each(reading, &series->points) {
		OtlpMetrics__Point *point = CREATE(arena, point);
		point->unix_ns = (uint64_t)reading->time;
		point->value_case = OTLP_METRICS__POINT__VALUE_REAL;
		point->real = reading->value;
		point->attributes = attributes.items;
		point->n_attributes = attributes.count;
		message_add(out, points, point);
	}
}

// Of this series, and of those like it that follow.
static OtlpMetrics__Metric *write_metric(struct arena *arena, const struct profile *profile,
					 const struct profile_series *first, bool *written)
{
	size_t count = 0;
	vec_each(series, &profile->series)
		count += is_one_metric(series, first) ? series->points.count : 0;
	OtlpMetrics__Points *points = CREATE(arena, points);
	message_reserve(arena, points, points, count);
	vec_each(series, &profile->series) {
		if (!is_one_metric(series, first))
			continue;
		add_points(arena, profile, series, points);
		written[series - profile->series.items] = true;
	}
	OtlpMetrics__Metric *metric = CREATE(arena, metric);
	SCOPED(mem_release)
	char *name = mem_printf("perfsnap.%s", profile_text(profile, first->name));
	metric->name = arena_copy(arena, name, strlen(name));
	metric->unit = (char *)ucum_unit(profile_text(profile, first->unit));
	points->temporality = first->cumulative ? CUMULATIVE : 0;
	points->monotonic = first->cumulative;
	*(first->cumulative ? &metric->sum : &metric->gauge) = points;
	return metric;
}

bool otlp_write_metrics(const struct profile *profile, struct buf *out, struct error *err)
{
	SCOPED(arena_deinit) struct arena arena = { 0 };
	OtlpMetrics__ScopeMetrics *scope = CREATE(&arena, scope_metrics);
	scope->scope = otlp_scope(&arena);
	message_reserve(&arena, scope, metrics, profile->series.count);
	SCOPED(mem_release) bool *written = mem_zeroed(profile->series.count + 1, sizeof(*written));
	for (size_t i = 0; i < profile->series.count; i++)
		if (!written[i])
			message_add(
				scope, metrics,
				write_metric(&arena, profile, &profile->series.items[i], written));

	// Prometheus keeps only these two of a resource, and without them hosts would collide.
	struct otlp_attributes host = otlp_attributes_of(&arena, profile, profile->labels);
	const char *instance = profile_label_value(profile, profile->labels, "host");
	otlp_attributes_add(&host, "service.name", otlp_text(&arena, "perfsnap-agent"));
	if (instance)
		otlp_attributes_add(&host, "service.instance.id", otlp_text(&arena, instance));

	OtlpMetrics__ResourceMetrics *resource = CREATE(&arena, resource_metrics);
	resource->resource = otlp_resource(&host);
	resource->scopes = &scope;
	resource->n_scopes = 1;
	OtlpMetrics__Request *request = CREATE(&arena, request);
	request->resources = &resource;
	request->n_resources = 1;
	return message_pack(request, out, err);
}
