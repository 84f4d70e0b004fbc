// `perfsnap info`. Each input is described once, as JSON, and the text is made from that.
#include <inttypes.h>
#include <jansson.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "profile/sample_key.h"
#include "profile/waiting.h"
#include "tools/cli/commands.h"
#include "tools/cli/destination.h"
#include "tools/cli/inputs.h"
#include "tools/cli/progress.h"

#define USAGE                                                                                \
	"Usage: perfsnap info INPUT... [--json]\n\n"                                         \
	"Says what each input holds and what is missing from it. An INPUT is perf.data, a\n" \
	"snapshot, pprof or folded text; a folder of those; or - for standard input."

struct listing {
	bool json;
	size_t inputs;
};

static json_t *clamped(__int128_t value)
{
	return json_integer((json_int_t)MAX(MIN(value, INT64_MAX), INT64_MIN));
}

static json_t *describe_labels(const struct profile *profile, uint32_t set)
{
	json_t *object = json_object();
	size_t count;
	const struct profile_label *labels = profile_labels(profile, set, &count);
	for (size_t i = 0; i < count; i++)
		json_object_set_new(object, profile_text(profile, labels[i].key),
				    json_string(profile_text(profile, labels[i].value)));
	return object;
}

static void describe_events(const struct profile *profile, json_t *info)
{
	struct sum {
		__int128_t samples, weight;
	} all = { 0 };
	SCOPED(mem_release) struct sum *sums = mem_zeroed(profile->events.count + 1, sizeof(*sums));
	vec_each(sample, &profile->samples) {
		sums[sample->event].samples += sample->count;
		sums[sample->event].weight += sample->weight;
	}
	json_t *events = json_array();
	for (size_t i = 0; i < profile->events.count; i++) {
		const struct profile_event *event = &profile->events.items[i];
		json_array_append_new(events, json_pack("{ss ss so so sI}", "name",
							profile_text(profile, event->name), "unit",
							profile_text(profile, event->unit),
							"samples", clamped(sums[i].samples),
							"period", clamped(sums[i].weight),
							"base_period", (json_int_t)event->period));
		all.samples += i == wait_event(profile) ? 0 : sums[i].samples;
	}
	json_object_set_new(info, "samples", clamped(all.samples));
	json_object_set_new(info, "events", events);
}

static void describe_waits(const struct profile *profile, json_t *info)
{
	static const char *const kinds[] = { WAIT_SLEEP, WAIT_UNINTERRUPTIBLE, WAIT_RUN_QUEUE,
					     WAIT_THROTTLED, "other" };
	struct profile_sample sums[ARRAY_SIZE(kinds)] = { 0 };
	uint32_t event = wait_event(profile);
	if (event == WAIT_NO_EVENT)
		return;
	vec_each(sample, &profile->samples) {
		if (sample->event != event)
			continue;
		const char *kind = profile_label_value(profile, sample->labels, WAIT_KIND);
		size_t at = 0;
		while (at + 1 < ARRAY_SIZE(kinds) && (!kind || strcmp(kind, kinds[at]) != 0))
			at++;
		sample_add(&sums[at], sample);
	}
	json_t *waits = json_object();
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (sums[i].count)
			json_object_set_new(waits, kinds[i],
					    json_pack("{so so}", "count", clamped(sums[i].count),
						      "time_ns", clamped(sums[i].weight)));
	json_object_set_new(info, "waits", waits);
}

static json_t *describe_series(const struct profile *profile)
{
	json_t *list = json_array();
	vec_each(series, &profile->series)
		json_array_append_new(list, json_pack("{ss ss so sb sI}", "name",
						      profile_text(profile, series->name), "unit",
						      profile_text(profile, series->unit), "labels",
						      describe_labels(profile, series->labels),
						      "cumulative", series->cumulative, "points",
						      (json_int_t)series->points.count));
	return list;
}

static json_t *describe_spans(const struct profile *profile, const profile_span_list *spans)
{
	json_t *list = json_array();
	vec_each(span, spans)
		json_array_append_new(list, json_pack("{ss so ss ss}", "name",
						      profile_text(profile, span->name), "labels",
						      describe_labels(profile, span->labels),
						      "start", units_time(span->start).text, "end",
						      units_time(span->end).text));
	return list;
}

static json_t *clean_string(const char *text)
{
	SCOPED(buf_deinit) struct buf clean = { 0 };
	text_append_clean(&clean, text, strlen(text));
	return json_string(buf_text(&clean));
}

static void describe_snapshot(const struct profile *profile, json_t *info)
{
	static const char *const kinds[] = { "regular", "copy", "merged" };
	SCOPED(buf_deinit) struct buf id = { 0 };
	text_append_hex(&id, profile->id, sizeof(profile->id));
	json_object_set_new(info, "id", json_string(buf_text(&id)));
	json_object_set_new(info, "kind", json_string(kinds[MIN(profile->kind, PROFILE_MERGED)]));
	if (profile->name)
		json_object_set_new(info, "name",
				    json_string(profile_text(profile, profile->name)));
	if (profile->reason)
		json_object_set_new(info, "reason",
				    json_string(profile_text(profile, profile->reason)));
}

static json_t *describe(const struct input *input)
{
	const struct profile *profile = input->profile;
	json_t *info =
		json_pack("{so ss}", "input", clean_string(input->name), "format", input->format);
	if (strcmp(input->format, "snapshot") == 0)
		describe_snapshot(profile, info);
	json_object_update_new(
		info, json_pack("{ss? so so}", "host",
				profile_label_value(profile, profile->labels, "host"), "labels",
				describe_labels(profile, profile->labels), "attributes",
				describe_labels(profile, profile->attributes)));
	if (profile->end)
		json_object_update_new(info, json_pack("{ss ss sI sI}", "start",
						       units_time(profile->start).text, "end",
						       units_time(profile->end).text,
						       "start_unix_ns", (json_int_t)profile->start,
						       "end_unix_ns", (json_int_t)profile->end));
	describe_events(profile, info);
	describe_waits(profile, info);
	json_t *losses = json_object(), *notices = json_array();
	vec_each(loss, &profile->losses)
		json_object_set_new(losses, profile_text(profile, loss->name),
				    clamped(loss->count));
	vec_each(notice, &profile->notices)
		json_array_append_new(notices, json_string(profile_text(profile, *notice)));
	json_object_update_new(info,
			       json_pack("{so so so so so}", "series", describe_series(profile),
					 "spans", describe_spans(profile, &profile->spans), "gaps",
					 describe_spans(profile, &profile->gaps), "losses", losses,
					 "notices", notices));
	if (input->damage)
		json_object_set_new(info, "damage", clean_string(input->damage));
	return info;
}

static const char *text_of(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static int64_t number_of(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static void append_field(struct buf *out, const char *key, const char *value)
{
	if (value)
		buf_printf(out, "  %-11s %s\n", key, value);
}

static void append_labels(struct buf *out, const json_t *owner)
{
	const char *key;
	json_t *value;
	json_object_foreach(json_object_get(owner, "labels"), key, value)
		buf_printf(out, " %s=%s", key, json_string_value(value));
}

static void append_spans(struct buf *out, const char *heading, const json_t *spans)
{
	for (size_t i = 0; i < json_array_size(spans); i++) {
		const json_t *span = json_array_get(spans, i);
		buf_printf(out, "  %-11s %s", heading, text_of(span, "name"));
		append_labels(out, span);
		buf_printf(out, ": %s to %s\n", text_of(span, "start"), text_of(span, "end"));
	}
}

static void append_text(struct buf *out, const json_t *info)
{
	static const char *const fields[] = { "format", "id", "kind", "name", "reason", "host" };
	const char *key;
	json_t *item;
	size_t at;
	buf_printf(out, "%s\n", text_of(info, "input"));
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		append_field(out, fields[i], text_of(info, fields[i]));
	json_object_foreach(json_object_get(info, "labels"), key, item)
		if (strcmp(key, "host") != 0)
			buf_printf(out, "  label       %s=%s\n", key, json_string_value(item));
	json_object_foreach(json_object_get(info, "attributes"), key, item)
		append_field(out, key, json_string_value(item));
	int64_t duration;
	if (text_of(info, "start") &&
	    !__builtin_sub_overflow(number_of(info, "end_unix_ns"),
				    number_of(info, "start_unix_ns"), &duration))
		buf_printf(out, "  time        %s to %s (%s)\n", text_of(info, "start"),
			   text_of(info, "end"), units_duration(duration).text);
	buf_printf(out, "  samples     %" PRId64 "\n", number_of(info, "samples"));
	json_array_foreach(json_object_get(info, "events"), at, item)
		buf_printf(out, "  event       %s: %" PRId64 " samples, period %" PRId64 " (%s)\n",
			   text_of(item, "name"), number_of(item, "samples"),
			   number_of(item, "period"), text_of(item, "unit"));
	json_object_foreach(json_object_get(info, "waits"), key, item)
		buf_printf(out, "  waits       %s: %s in %" PRId64 "\n", key,
			   units_duration(number_of(item, "time_ns")).text,
			   number_of(item, "count"));
	json_array_foreach(json_object_get(info, "series"), at, item) {
		buf_printf(out, "  series      %s", text_of(item, "name"));
		append_labels(out, item);
		buf_printf(out, ": %" PRId64 " points (%s)\n", number_of(item, "points"),
			   text_of(item, "unit"));
	}
	append_spans(out, "span", json_object_get(info, "spans"));
	append_spans(out, "gap", json_object_get(info, "gaps"));
	json_object_foreach(json_object_get(info, "losses"), key, item)
		buf_printf(out, "  loss        %s: %lld\n", key, json_integer_value(item));
	json_array_foreach(json_object_get(info, "notices"), at, item)
		append_field(out, "notice", json_string_value(item));
	append_field(out, "damage", text_of(info, "damage"));
}

static bool print_input(void *context, struct input *input)
{
	struct listing *listing = context;
	SCOPED(buf_deinit) struct buf out = { 0 };
	json_auto_t *info = describe(input);
	if (listing->json) {
		SCOPED(mem_release) char *line = json_dumps(info, JSON_COMPACT);
		buf_printf(&out, "%s\n", line);
	} else {
		buf_puts(&out, listing->inputs++ ? "\n" : "");
		append_text(&out, info);
	}
	if (!input->profile->samples.count && !input->damage)
		log_warning("%s has no samples", input->name);
	progress_hide();
	struct error err;
	if (destination_write(NULL, &out, &err))
		return true;
	log_error("%s", err.text);
	return false;
}

int info_command(int argc, char **argv)
{
	struct listing listing = { 0 };
	const struct option_spec table[] = {
		{ "json", OPTION_SWITCH, &listing.json, NULL,
		  "print a line of JSON for each input" },
		{ NULL },
	};
	SCOPED(options_deinit) struct options options = { USAGE, { table } };
	int status;
	if (!options_parse(&options, argc, argv, &status))
		return status;
	if (!inputs_given(&options))
		return EXIT_USAGE;
	struct fold_options fold = { .no_names = true };
	return inputs_read(&options, &fold, print_input, &listing) ? EXIT_SUCCESS : EXIT_FAILURE;
}
