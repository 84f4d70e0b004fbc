// The tables of the listings.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/text.h"
#include "profile/waits.h"
#include "tools/cli/listing.h"

#define TREND_WIDTH 20
#define WIDEST_COLUMN 40 // A longer name pushes its line along.

static double sum_of(const json_t *array, size_t from, size_t to)
{
	double sum = 0;
	for (size_t i = from; i < to; i++)
		sum += json_number_value(json_array_get(array, i));
	return sum;
}

// Bars from zero to the group's own peak, and a space where nothing was recorded.
static void append_trend(const json_t *reply, const json_t *group, struct buf *out)
{
	const json_t *covered = json_object_get(reply, "covered");
	size_t steps = json_array_size(covered), width = MIN(steps, TREND_WIDTH);
	double levels[TREND_WIDTH], peak = 0;
	for (size_t i = 0; i < width; i++) {
		size_t from = i * steps / width, to = (i + 1) * steps / width;
		double time = sum_of(covered, from, to);
		double weight = sum_of(json_object_get(group, "weights"), from, to);
		levels[i] = time > 0 ? MAX(weight / time, 0) : -1;
		peak = MAX(peak, levels[i]);
	}
	for (size_t i = 0; i < TREND_WIDTH; i++) {
		if (i >= width || levels[i] < 0)
			buf_puts(out, " ");
		else // The eight blocks, from the lowest.
			text_append_code_point(
				out, 0x2581 + (peak > 0 ? (uint32_t)lround(7 * levels[i] / peak) & 7
							: 0));
	}
}

static double quotient(int64_t part, int64_t whole)
{
	return whole ? (double)part / (double)whole : 0;
}

static void append_change(const json_t *reply, const json_t *group, struct buf *out)
{
	int64_t earlier = listing_whole(reply, "previous_duration");
	double now = quotient(listing_whole(group, "total"), listing_whole(reply, "duration"));
	double before = quotient(listing_whole(group, "previous"), earlier);
	if (before > 0)
		buf_printf(out, "%+6.0f%%  ", round(100 * (now / before - 1)) + 0.0);
	else
		buf_printf(out, "%7s  ", earlier ? "new" : "");
}

// Leaves the line open for the name. A level is `scale` times the weight in a nanosecond.
static void append_group(const json_t *reply, const json_t *group, double scale, struct buf *out)
{
	int64_t total = listing_whole(group, "total");
	buf_printf(out, scale > 1 ? "%10.4g" : "%10.2f",
		   scale * quotient(total, listing_whole(reply, "duration")));
	buf_printf(out, " %6.1f%% ", 100 * quotient(total, listing_whole(reply, "total")));
	append_change(reply, group, out);
	append_trend(reply, group, out);
	buf_puts(out, "  ");
}

static void write_overview(const json_t *reply, struct buf *out)
{
	const json_t *groups = json_object_get(reply, "groups"), *group;
	if (!json_array_size(groups))
		return;
	const char *event = listing_text(reply, "event"), *heading = "PER SECOND";
	bool is_time = strcmp(listing_text(reply, "unit"), "nanoseconds") == 0;
	if (is_time && strcmp(event, WAIT_EVENT) == 0)
		heading = "THREADS";
	else if (is_time)
		heading = strstr(event, "-clock") || !strcmp(event, "cpu") ? "CORES" : "SECONDS/S";
	double scale = is_time ? 1 : (double)SECOND;
	listing_append(out, event, 0);
	buf_printf(out, ", over %s that were recorded\n\n%10s %7s %7s  %-*s  WORKLOAD\n",
		   units_duration(listing_whole(reply, "duration")).text, heading, "SHARE",
		   "CHANGE", TREND_WIDTH, "TREND");
	size_t at;
	json_array_foreach(groups, at, group) {
		append_group(reply, group, scale, out);
		listing_append(out, listing_text(group, "name"), 0);
		buf_puts(out, "\n");
	}
	group = json_object_get(reply, "rest");
	if (listing_whole(group, "groups")) {
		append_group(reply, group, scale, out);
		buf_printf(out, "and %" PRId64 " more\n", listing_whole(group, "groups"));
	}
}

// One to a line, for scripts and a shell's completion.
static void write_lines(const json_t *list, const char *key, struct buf *out)
{
	size_t at;
	const json_t *item;
	json_array_foreach(list, at, item) {
		const char *text = key ? listing_text(item, key) : json_string_value(item);
		listing_append(out, text ? text : "", 0);
		buf_puts(out, "\n");
	}
}

static void write_labels(const json_t *reply, struct buf *out)
{
	write_lines(json_object_get(reply, "labels"), NULL, out);
}

static void write_values(const json_t *reply, struct buf *out)
{
	write_lines(json_object_get(reply, "values"), "value", out);
}

static const char *host_of(const json_t *item)
{
	return listing_text(json_object_get(item, "labels"), "host");
}

static size_t host_width(const json_t *list)
{
	size_t width = strlen("HOST"), at;
	const json_t *item;
	json_array_foreach(list, at, item)
		width = MAX(width, MIN(strlen(host_of(item)), WIDEST_COLUMN));
	return width;
}

static struct units_text time_between(int64_t start, int64_t end)
{
	return units_duration(start >= 0 && end > start ? end - start : 0);
}

static void write_spans(const json_t *reply, struct buf *out)
{
	const json_t *spans = json_object_get(reply, "spans"), *span;
	size_t width = host_width(spans), at;
	json_array_foreach(spans, at, span) {
		int64_t start = listing_whole(span, "start");
		if (!at)
			buf_printf(out, "%-24s  %8s  %-*s  SPAN\n", "START", "LENGTH", (int)width,
				   "HOST");
		buf_printf(out, "%-24s  %8s  ", units_time(start).text,
			   time_between(start, listing_whole(span, "end")).text);
		listing_append(out, host_of(span), width);
		buf_puts(out, "  ");
		listing_append(out, listing_text(span, "name"), 0);
		buf_puts(out, "\n");
	}
}

const struct listing overview_listing = {
	"--overview",
	"/api/v1/overview",
	1000,
	write_overview,
	"no samples match the selector and the time range",
	.of_event = true,
	.grouped = true,
};
const struct listing labels_listing = {
	"--labels", "/api/v1/labels", 10000, write_labels, "no labels were found in the time range",
};
const struct listing values_listing = {
	"--label-values",
	"/api/v1/label-values",
	10000,
	write_values,
	"no values were found in the time range; --labels lists the labels",
	.of_event = true,
};
const struct listing spans_listing = {
	"--spans", "/api/v1/spans", 10000, write_spans, "no spans were found in the time range",
};
