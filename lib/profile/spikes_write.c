// Spikes as text and as JSON.
#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "profile/spikes.h"

// Times are written to the millisecond, so the end is rounded up.
static struct units_text until_of(const struct spike *spike)
{
	return units_time(MIN(spike->until, INT64_MAX - MILLISECOND) + MILLISECOND - 1);
}

static void append_causes(struct buf *out, const char *heading, const struct spike_causes *causes)
{
	buf_printf(out, "  %8s  %8s  %s\n", "DURING", "USUALLY", heading);
	for (const struct spike_cause *c = causes->items; c < causes->items + causes->count; c++) {
		buf_printf(out, "  %8.2f  %8.2f  ", c->level, c->baseline);
		if (c->function)
			buf_printf(out, "%s  (%s)\n", c->function, c->process);
		else
			buf_printf(out, "%s\n", c->process);
	}
}

bool spikes_write(const struct profile *profile, const struct output_options *options,
		  struct buf *out, struct error *err)
{
	SCOPED(spikes_deinit) struct spikes spikes = { 0 };
	if (!spikes_init(&spikes, profile, options, err))
		return false;
	tree_append_summary(&spikes.tree, out);
	buf_puts(out, "\n");
	if (!spikes.step)
		return true;
	buf_printf(out, "The baseline is %.2f %s. Spikes above %.2f, in steps of %s: %zu",
		   spikes.baseline, spikes.unit, spikes.threshold, units_duration(spikes.step).text,
		   spikes.found);
	if (spikes.found > spikes.list.count)
		buf_printf(out, "; here are the %zu largest", spikes.list.count);
	buf_puts(out, "\n");
	vec_each(spike, &spikes.list) {
		buf_printf(out, "\n--since %s --until %s\n", units_time(spike->since).text,
			   until_of(spike).text);
		buf_printf(out, "  %s at %.2f %s, with a peak of %.2f\n",
			   units_duration(spike->until - spike->since).text, spike->level,
			   spikes.unit, spike->peak);
		append_causes(out, "PROCESS", &spike->processes);
		append_causes(out, "FUNCTION", &spike->functions);
		if (!spike->node)
			continue;
		buf_puts(out, "  mostly in ");
		tree_append_path(&spikes.tree, spike->node, ";", out);
		buf_puts(out, "\n");
	}
	return true;
}

static void append_json_causes(struct buf *out, const char *key, const struct spike_causes *causes)
{
	buf_printf(out, ",\"%s\":[", key);
	for (const struct spike_cause *c = causes->items; c < causes->items + causes->count; c++) {
		buf_printf(out, "%s{\"name\":", c == causes->items ? "" : ",");
		text_append_json(out, c->function ? c->function : c->process);
		if (c->function) {
			buf_puts(out, ",\"process\":");
			text_append_json(out, c->process);
		}
		buf_printf(out, ",\"level\":%.6g,\"baseline\":%.6g}", c->level, c->baseline);
	}
	buf_puts(out, "]");
}

static void append_json_stack(struct buf *out, const struct tree *tree, uint32_t node)
{
	SCOPED(mem_release) uint32_t *path = tree_path(tree, node);
	buf_puts(out, ",\"stack\":[");
	for (const uint32_t *at = path; *at; at++) {
		buf_puts(out, at == path ? "" : ",");
		text_append_json(out, tree_name(tree, &tree->nodes.items[*at]));
	}
	buf_puts(out, "]");
}

bool spikes_write_json(const struct profile *profile, const struct output_options *options,
		       struct buf *out, struct error *err)
{
	SCOPED(spikes_deinit) struct spikes spikes = { 0 };
	if (!spikes_init(&spikes, profile, options, err))
		return false;
	tree_start_json(&spikes.tree, spikes.unit, out);
	buf_printf(out,
		   ",\"step_ns\":%" PRId64 ",\"baseline\":%.6g,\"threshold\":%.6g,\"found\":%zu,"
		   "\"spikes\":[",
		   spikes.step, spikes.baseline, spikes.threshold, spikes.found);
	vec_each(spike, &spikes.list) {
		buf_printf(out, "%s{\"since\":%" PRId64 ",\"until\":%" PRId64,
			   spike == spikes.list.items ? "" : ",", spike->since, spike->until);
		buf_printf(out, ",\"level\":%.6g,\"peak\":%.6g", spike->level, spike->peak);
		append_json_causes(out, "processes", &spike->processes);
		append_json_causes(out, "functions", &spike->functions);
		append_json_stack(out, &spikes.tree, spike->node);
		buf_puts(out, "}");
	}
	buf_puts(out, "]}\n");
	return true;
}
