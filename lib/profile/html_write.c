// One self-contained page. The profile goes in as JSON, in the form that page/data.d.ts declares.
#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "profile/gpu_join.h"
#include "profile/markup.h"
#include "profile/writers.h"

#define MAX_SLOTS 4000 // Of time. Each is a millisecond or more.
#define MAX_SERIES 256
#define MAX_POINTS 500 // Of each series.

EMBEDDED_TEXT(page_style, "page.css");
EMBEDDED_TEXT(page_body, "body.html");
EMBEDDED_TEXT(page_flame, "flame.js");
EMBEDDED_TEXT(page_timeline, "timeline.js");
EMBEDDED_TEXT(page_main, "main.js");

// What one node got in one slot.
struct cell {
	uint32_t slot, node;
	double value;
};

// Starts an item of a JSON array.
static struct buf *next_item(struct buf *out)
{
	buf_puts(out, out->data[out->size - 1] == '[' ? "" : ",");
	return out;
}

static void append_tree(struct buf *out, const struct tree *tree)
{
	SCOPED(mem_release)
	uint32_t *colours = mem_zeroed(tree->names.entries.count, sizeof(*colours));
	buf_puts(out, "\"nodes\":[");
	vec_each(node, &tree->nodes) {
		buf_printf(next_item(out), "%d,%" PRIu32 ",%" PRId64, node->depth, node->name,
			   node->self);
		if (!colours[node->name])
			colours[node->name] = markup_colour(tree, node);
	}
	buf_puts(out, "],\n\"names\":[");
	vec_each(name, &tree->names.entries)
		text_append_json(next_item(out), name->data);
	buf_puts(out, "],\n\"colours\":[");
	for (size_t i = 0; i < tree->names.entries.count; i++)
		buf_printf(next_item(out), "\"#%06" PRIx32 "\"", colours[i]);
	buf_puts(out, "],\n\"unit\":");
	text_append_json(out, tree->measure.unit);
	buf_printf(out, ",\"asTime\":%s,\"event\":", tree->measure.as_time ? "true" : "false");
	text_append_json(out, tree->measure.event);
}

static double milliseconds_into(const struct profile *profile, int64_t time)
{
	return (double)((long double)time - (long double)profile->start) / (double)MILLISECOND;
}

static uint32_t slot_of(const struct profile *profile, int64_t time, double width, double slots)
{
	return (uint32_t)MIN(MAX(milliseconds_into(profile, time) / width, 0), slots - 1);
}

// A wait that is longer than a slot is written as it is, since it could fill thousands of cells.
static bool is_stretch(const struct tree *tree, const struct profile_sample *sample, double width)
{
	return sample->event == tree->measure.waits &&
	       (double)wait_length(sample) > width * (double)MILLISECOND;
}

static void append_stretches(struct buf *out, const struct tree *tree, double width)
{
	const struct profile *profile = tree->measure.profile;
	buf_puts(out, ",\n\"stretches\":[");
	for (size_t i = 0; i < profile->samples.count; i++) {
		const struct profile_sample *wait = &profile->samples.items[i];
		if (tree->sample_nodes[i] && is_stretch(tree, wait, width))
			buf_printf(next_item(out), "%.2f,%.2f,%" PRIu32 ",%.12g",
				   milliseconds_into(profile, wait->time) / width,
				   milliseconds_into(profile, wait_end(wait)) / width,
				   tree->sample_nodes[i],
				   (double)measure_sample(&tree->measure, wait));
	}
	buf_puts(out, "]");
}

static void append_cells(struct buf *out, const struct tree *tree, double width, double slots)
{
	const struct profile *profile = tree->measure.profile;
	SCOPED(map_deinit) struct map places = { 0 };
	VEC(struct cell) cells = { 0 };
	vec_reserve(&cells, 1);
	for (size_t i = 0; i < profile->samples.count; i++) {
		const struct profile_sample *sample = &profile->samples.items[i];
		struct cell cell = { slot_of(profile, sample->time, width, slots),
				     tree->sample_nodes[i] };
		uint64_t key = (uint64_t)cell.slot << 32 | cell.node;
		if (!cell.node || is_stretch(tree, sample, width))
			continue;
		if (!map_get(&places, key)) {
			vec_push(&cells, cell);
			map_put(&places, key, cells.count);
		}
		cells.items[map_get(&places, key) - 1].value +=
			(double)measure_sample(&tree->measure, sample);
	}
	buf_puts(out, "\"cells\":[");
	vec_each(cell, &cells)
		if (cell->value > 0)
			buf_printf(next_item(out), "%" PRIu32 ",%" PRIu32 ",%.12g", cell->slot,
				   cell->node, cell->value);
	buf_puts(out, "]");
	vec_free(&cells);
}

// Each point written is the mean of a run of readings.
static void append_points(struct buf *out, const struct profile *profile,
			  const struct profile_series *series)
{
	size_t count = series->points.count, run = (count + MAX_POINTS - 1) / MAX_POINTS;
	for (size_t start = 0; start < count; start += run) {
		size_t used = MIN(run, count - start);
		double time = 0, value = 0;
		for (size_t i = start; i < start + used; i++) {
			time += milliseconds_into(profile, series->points.items[i].time) /
				(double)used;
			value += series->points.items[i].value / (double)used;
		}
		if (isfinite(value))
			buf_printf(next_item(out), "%.0f,%.6g", time, value);
	}
}

static void append_one_series(struct buf *out, const struct profile *profile,
			      const struct profile_series *series)
{
	size_t count;
	const struct profile_label *labels = profile_labels(profile, series->labels, &count);
	buf_puts(next_item(out), "\n{\"name\":");
	text_append_json(out, profile_text(profile, series->name));
	buf_puts(out, ",\"unit\":");
	text_append_json(out, profile_text(profile, series->unit));
	buf_puts(out, ",\"labels\":{");
	for (size_t i = 0; i < count; i++) {
		buf_puts(out, i ? "," : "");
		text_append_json(out, profile_text(profile, labels[i].key));
		buf_puts(out, ":");
		text_append_json(out, profile_text(profile, labels[i].value));
	}
	buf_puts(out, "},\"points\":[");
	append_points(out, profile, series);
	buf_puts(out, "]}");
}

// Utilization comes first, so that the page opens on it and the limit does not cut it.
static void append_series(struct buf *out, const struct profile *profile)
{
	size_t written = 0;
	buf_puts(out, ",\n\"series\":[");
	for (int utilization = 1; utilization >= 0; utilization--)
		vec_each(series, &profile->series)
			if (!series->cumulative &&
			    !profile_label_value(profile, series->labels, GPU_JOB_LABEL) &&
			    utilization == !strcmp(profile_text(profile, series->name),
						   "gpu_utilization") &&
			    written++ < MAX_SERIES)
				append_one_series(out, profile, series);
	buf_printf(out, "],\"seriesLeftOut\":%zu", written - MIN(written, MAX_SERIES));
}

static bool has_times(const struct profile *profile)
{
	vec_each(sample, &profile->samples)
		if (sample->time != profile->start)
			return profile->end > profile->start;
	return wait_timed_event(profile) != WAIT_NO_EVENT && profile->end > profile->start;
}

static void append_timeline(struct buf *out, const struct tree *tree)
{
	const struct profile *profile = tree->measure.profile;
	double duration = milliseconds_into(profile, profile->end);
	double width = ceil(duration / MAX_SLOTS), slots = ceil(duration / width);
	buf_printf(out,
		   ",\n\"timeline\":{\"start\":%" PRId64 ",\"slot\":%.0f,\"slots\":%.0f,"
		   "\"cpuPerValue\":%.9g,\"waitPerValue\":%.9g,\"gaps\":[",
		   profile->start / MILLISECOND, width, slots,
		   measure_cpu_per_value(&tree->measure) / (double)MILLISECOND,
		   measure_wait_per_value(&tree->measure) / (double)MILLISECOND);
	vec_each(gap, &profile->gaps)
		buf_printf(next_item(out), "%.0f,%.0f", milliseconds_into(profile, gap->start),
			   milliseconds_into(profile, gap->end));
	buf_puts(out, "],\n");
	append_cells(out, tree, width, slots);
	append_stretches(out, tree, width);
	buf_puts(out, "}");
}

static void append_notes(struct buf *out, const struct profile *profile)
{
	SCOPED(buf_deinit) struct buf losses = { 0 };
	vec_each(loss, &profile->losses)
		buf_printf(&losses, "%s %s %" PRIu64,
			   losses.size ? "," : "Missing:", profile_text(profile, loss->name),
			   loss->count);
	buf_puts(out, ",\n\"notes\":[");
	vec_each(notice, &profile->notices)
		text_append_json(next_item(out), profile_text(profile, *notice));
	if (losses.size)
		text_append_json(next_item(out), buf_text(&losses));
	buf_puts(out, "]");
}

// The fields of a ProfileView. *event is the name of what it shows.
static bool append_view(struct buf *out, const struct profile *profile,
			const struct output_options *options, const char **event, struct error *err)
{
	bool timed = has_times(profile);
	SCOPED(tree_deinit) struct tree tree = { 0 };
	if (!tree_init(&tree, profile, options,
		       TREE_ONLY_POSITIVE | (timed ? TREE_SAMPLE_NODES : 0), err))
		return false;
	SCOPED(buf_deinit) struct buf summary = { 0 };
	tree_append_summary(&tree, &summary);
	buf_puts(out, "\"summary\":");
	text_append_json(out, buf_text(&summary));
	buf_puts(out, ",\n");
	append_tree(out, &tree);
	if (timed)
		append_timeline(out, &tree);
	*event = tree.measure.event;
	return true;
}

// Unless an event was named, a profile with waits can be switched between them and the CPU.
static bool append_others(struct buf *out, const struct profile *profile,
			  struct output_options options, const char *shown, struct error *err)
{
	struct measure usual;
	options.usual_event = NULL;
	if (!measure_init(&usual, profile, &options, err))
		return false;
	uint32_t waits = wait_event(profile);
	bool both = usual.by_default && waits != WAIT_NO_EVENT && usual.sampled[waits] &&
		    usual.first != waits;
	const char *events[] = { usual.event, WAIT_EVENT };
	buf_puts(out, ",\n\"others\":[");
	for (size_t i = 0; both && i < ARRAY_SIZE(events); i++) {
		if (strcmp(events[i], shown) == 0)
			continue;
		options.event = events[i];
		buf_puts(next_item(out), "{");
		if (!append_view(out, profile, &options, &events[i], err))
			return false;
		buf_puts(out, "}");
	}
	buf_puts(out, "]");
	return true;
}

bool html_write(const struct profile *profile, const struct output_options *options,
		struct buf *out, struct error *err)
{
	SCOPED(buf_deinit) struct buf data = { 0 };
	const char *shown;
	if (!append_view(&data, profile, options, &shown, err) ||
	    !append_others(&data, profile, *options, shown, err))
		return false;
	append_notes(&data, profile);
	append_series(&data, profile);
	const char *title = options->title ? options->title : "Flame graph";

	buf_puts(out, "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
		      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
		      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
		      "script-src 'unsafe-inline'; style-src 'unsafe-inline'\">\n<title>");
	markup_append_text(out, title, strlen(title));
	buf_printf(out, "</title>\n<style>\n%s</style>\n%s", page_style, page_body);
	buf_puts(out, "<script type=\"application/json\" id=\"profile\">\n{");
	buf_append(out, data.data, data.size);
	buf_printf(out, "}\n</script>\n<script>\n%s\n%s\n%s</script>\n</html>\n", page_flame,
		   page_timeline, page_main);
	return output_check_size(out->size, err);
}
