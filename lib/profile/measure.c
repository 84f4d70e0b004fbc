#include "profile/measure.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

#include "base/text.h"
#include "base/units.h"

static const char *event_name(const struct profile *profile, size_t event)
{
	return profile_text(profile, profile->events.items[event].name);
}

// Whether it is `name` with perf's modifiers or terms after it, as cycles:u and cycles/freq=9/ are.
static bool is_variant(const char *full, const char *name)
{
	return text_starts_with(full, name) && strchr(":/", full[strlen(name)]);
}

bool measure_is_cpu_time(const struct profile *profile, uint32_t event)
{
	const char *name = event_name(profile, event);
	const char *unit = profile_text(profile, profile->events.items[event].unit);
	return strcmp(unit, "nanoseconds") == 0 &&
	       (strcmp(name, "cpu") == 0 || is_variant(name, "cpu-clock") ||
		is_variant(name, "task-clock"));
}

static double weight_per_value(const struct measure *measure)
{
	const struct profile *profile = measure->profile;
	for (uint32_t i = 0; i < profile->events.count; i++)
		if (i != measure->first && measure->shown[i] && measure->sampled[i])
			return 0;
	if (measure->kind == MEASURE_SAMPLES)
		return 0;
	int64_t period =
		measure->kind == MEASURE_WEIGHT ? 1 : profile->events.items[measure->first].period;
	return (double)period;
}

double measure_cpu_per_value(const struct measure *measure)
{
	const struct profile *profile = measure->profile;
	return profile->events.count && measure_is_cpu_time(profile, measure->first)
		       ? weight_per_value(measure)
		       : 0;
}

double measure_wait_per_value(const struct measure *measure)
{
	return measure->as_time			  ? 1
	       : measure->waits == measure->first ? weight_per_value(measure)
						  : 0;
}

void measure_prefer_time(struct measure *measure)
{
	if (measure->kind != MEASURE_SCALED || measure->waits == WAIT_NO_EVENT)
		return;
	for (uint32_t i = 0; i < measure->profile->events.count; i++)
		if (i != measure->waits && measure->shown[i] && measure->sampled[i] &&
		    !measure_is_cpu_time(measure->profile, i))
			return;
	measure->kind = MEASURE_WEIGHT;
	measure->unit = "nanoseconds";
	measure->as_time = true;
}

void measure_append_amount(const struct measure *measure, int64_t value, struct buf *out)
{
	if (measure->as_time)
		buf_puts(out, units_duration(value).text);
	else
		buf_printf(out, "%" PRId64 " %s", value, measure->unit);
}

void measure_append_type(const struct profile *profile, uint32_t event, struct buf *out)
{
	const char *name = measure_is_cpu_time(profile, event) ? "cpu" : event_name(profile, event);
	for (name = *name ? name : "events"; *name; name++)
		buf_append(out, isalnum((unsigned char)*name) ? name : "_", 1);
}

void measure_append_events(const struct measure *measure, struct buf *out)
{
	size_t start = out->size;
	for (size_t i = 0; i < measure->profile->events.count; i++)
		if (measure->sampled[i])
			buf_printf(out, "%s%s", out->size > start ? ", " : "",
				   event_name(measure->profile, i));
}

// Shows the events of exactly this name; failing that, its variants and those of this type.
static bool show_named(struct measure *measure, const char *name)
{
	const struct profile *profile = measure->profile;
	SCOPED(buf_deinit) struct buf type = { 0 };
	bool found = false;
	for (int loose = 0; loose < 2 && !found; loose++) {
		for (uint32_t i = 0; i < profile->events.count; i++) {
			type.size = 0;
			measure_append_type(profile, i, &type);
			const char *own = event_name(profile, i);
			measure->shown[i] =
				loose ? is_variant(own, name) || strcmp(buf_text(&type), name) == 0
				      : strcmp(own, name) == 0;
			found |= measure->shown[i];
		}
	}
	return found;
}

static bool lacks(const struct measure *measure, const char *what, const char *name,
		  const char *others, struct error *err)
{
	SCOPED(buf_deinit) struct buf names = { 0 };
	measure_append_events(measure, &names);
	return !measure->profile->samples.count ||
	       error_set(err, EINVAL, "there is no %s \"%.64s\"; choose from %s, %s", what, name,
			 others, buf_text(&names));
}

static void show_first_sampled(struct measure *measure)
{
	uint32_t count = (uint32_t)measure->profile->events.count, at = 0;
	uint32_t waits = wait_event(measure->profile);
	while (at < count && (!measure->sampled[at] || at == waits))
		at++;
	for (uint32_t i = 0; i < count; i++)
		measure->shown[i] = i == (at < count ? at : waits) && measure->sampled[i];
}

// Returns whether either has samples.
static bool show_on_and_off_cpu(struct measure *measure)
{
	uint32_t waits = wait_event(measure->profile);
	bool on = false;
	for (uint32_t i = 0; i < measure->profile->events.count && !on; i++)
		on = measure->shown[i] =
			measure->sampled[i] && measure_is_cpu_time(measure->profile, i);
	if (waits != WAIT_NO_EVENT)
		measure->shown[waits] = measure->sampled[waits];
	return on || (waits != WAIT_NO_EVENT && measure->sampled[waits]);
}

static bool choose_events(struct measure *measure, const char *event, const char *usual,
			  const char *type, struct error *err)
{
	size_t count = measure->profile->events.count;
	const char *name = event ? event : usual;
	if (name && strcmp(name, "all") == 0) {
		memset(measure->shown, true, count);
	} else if (!event && name && strcmp(name, OUTPUT_ON_AND_OFF_CPU) == 0) {
		if (!show_on_and_off_cpu(measure))
			show_first_sampled(measure);
	} else if (!name || !show_named(measure, name)) {
		if (event)
			return lacks(measure, "event", event, "all", err);
		show_first_sampled(measure);
	}
	if (!type)
		return true;
	bool of_event[PROFILE_MAX_EVENTS], any = false;
	memcpy(of_event, measure->shown, sizeof(of_event));
	if (!show_named(measure, type))
		return lacks(measure, "value", type, "samples, period", err);
	for (size_t i = 0; event && i < count; i++) {
		measure->shown[i] &= of_event[i];
		any |= measure->shown[i];
	}
	return !event || any ||
	       error_set(err, EINVAL, "the event \"%.64s\" has no value \"%.64s\"", event, type);
}

static void describe(struct measure *measure)
{
	const struct profile *profile = measure->profile;
	const struct profile_event *first = NULL;
	bool same_name = true, same_unit = true;
	vec_each(event, &profile->events) {
		size_t at = (size_t)(event - profile->events.items);
		if (!measure->shown[at] || !measure->sampled[at])
			continue;
		first = first ? first : event;
		same_name &= event->name == first->name;
		same_unit &= event->unit == first->unit;
	}
	for (size_t i = 0; !first && i < profile->events.count; i++)
		first = measure->shown[i] ? &profile->events.items[i] : NULL;
	measure->event = "";
	measure->unit = "samples";
	if (!first)
		return;
	measure->first = (uint32_t)(first - profile->events.items);
	measure->event = same_name	       ? profile_text(profile, first->name)
			 : measure->by_default ? OUTPUT_ON_AND_OFF_CPU
					       : "all events";
	const char *unit = same_unit ? profile_text(profile, first->unit) : "count";
	// With a period of 1, as for a heap profile's bytes, the scaled count is the weight.
	if (measure->kind == MEASURE_WEIGHT ||
	    (measure->kind == MEASURE_SCALED && first->period == 1 && strcmp(unit, "count") != 0))
		measure->unit = unit;
}

bool measure_init(struct measure *measure, const struct profile *profile,
		  const struct output_options *options, struct error *err)
{
	*measure = (struct measure){ .profile = profile };
	vec_each(sample, &profile->samples)
		measure->sampled[sample->event] = true;
	const char *value = options->value, *type = NULL;
	if (value)
		measure->kind = strcmp(value, "samples") == 0 ? MEASURE_SAMPLES : MEASURE_WEIGHT;
	if (measure->kind == MEASURE_WEIGHT && value && strcmp(value, "period") != 0)
		type = value;
	measure->by_default = !options->event && !type;
	if (!choose_events(measure, options->event, options->usual_event, type, err))
		return false;
	uint32_t waits = wait_event(profile);
	bool any = waits != WAIT_NO_EVENT && measure->shown[waits] && measure->sampled[waits];
	measure->waits = any ? waits : WAIT_NO_EVENT;
	describe(measure);
	return true;
}
