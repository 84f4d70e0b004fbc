#include <inttypes.h>
#include <math.h>

#include "base/rank.h"
#include "base/text.h"
#include "profile/diff/write.h"

static void put_number(struct buf *out, const char *before, double value)
{
	buf_puts(out, before);
	if (!isfinite(value))
		buf_puts(out, "null");
	else if (fabs(value) >= 1e6 && fabs(value) < 1e18)
		buf_printf(out, "%.0f", value);
	else
		buf_printf(out, "%.7g", value);
}

static void put_text(struct buf *out, const char *before, const char *text)
{
	buf_puts(out, before);
	if (text)
		text_append_json(out, text);
	else
		buf_puts(out, "null");
}

static double ratio(double part, double whole)
{
	return whole > 0 ? part / whole : NAN;
}

static const char *kind_name(const struct diff *diff, uint32_t function)
{
	static const char *const names[] = {
		"native", "kernel", "marker", "jit", "python", "java"
	};
	uint8_t kind = diff->functions.items[function].kind;
	return kind < ARRAY_SIZE(names) ? names[kind] : "group";
}

static void put_side(struct buf *out, const char *key, const struct diff_input *input)
{
	buf_printf(out, ",\"%s\":{\"start\":%" PRId64 ",\"end\":%" PRId64, key, input->start,
		   input->end);
	put_number(out, ",\"samples\":", input->samples);
	put_number(out, ",\"weight\":", input->weight);
	put_number(out, ",\"divisor\":", input->divisor);
	size_t slices = input->runs ? input->slices : 0;
	for (size_t i = 0; i < input->slices; i++)
		slices += input->seconds[i] > 0;
	buf_printf(out, ",\"replicas\":%zu,\"slices\":%zu", diff_replicas(input), slices);
	put_number(out, ",\"cut_weight\":", input->cut_weight);
	put_number(out, ",\"unnamed_weight\":", input->unnamed_weight);
	buf_puts(out, ",\"gaps\":{");
	vec_each(gap, &input->remarks->gaps) {
		put_text(out, gap == input->remarks->gaps.items ? "" : ",",
			 profile_text(input->remarks, gap->name));
		buf_printf(out, ":%" PRId64, gap->end);
	}
	buf_puts(out, "},\"losses\":{");
	vec_each(loss, &input->remarks->losses) {
		put_text(out, loss == input->remarks->losses.items ? "" : ",",
			 profile_text(input->remarks, loss->name));
		buf_printf(out, ":%" PRIu64, loss->count);
	}
	buf_puts(out, "}}");
}

static void put_total(struct buf *out, const struct diff *diff)
{
	const double *totals = diff->nodes.items[0].total;
	double before = diff_amount(diff, totals, DIFF_BEFORE);
	double after = diff_amount(diff, totals, DIFF_AFTER);
	put_number(out, ",\"total\":{\"before\":", before);
	put_number(out, ",\"after\":", after);
	put_number(out, ",\"change\":", ratio(after - before, before));
	put_number(out, ",\"margin\":", ratio(diff->total_margin, before));
	put_text(out, ",\"verdict\":", diff_verdict_names[diff->total_verdict]);
	put_number(out, "},\"drift\":", diff->drift - 1);
}

static void put_function(struct buf *out, const struct diff *diff, uint32_t id)
{
	const struct diff_function *function = &diff->functions.items[id];
	double growth = diff_function_growth(diff, function), expected = function->expected;
	put_text(out, "{\"name\":", diff_name(diff, id));
	put_text(out, ",\"kind\":", kind_name(diff, id));
	put_text(out, ",\"verdict\":", diff_verdict_names[function->verdict]);
	put_text(out,
		 ",\"follows\":", function->follows ? diff_name(diff, function->follows) : NULL);
	put_number(out, ",\"before\":", diff_amount(diff, function->total, DIFF_BEFORE));
	put_number(out, ",\"after\":", diff_amount(diff, function->total, DIFF_AFTER));
	put_number(out, ",\"self_before\":", diff_amount(diff, function->self, DIFF_BEFORE));
	put_number(out, ",\"self_after\":", diff_amount(diff, function->self, DIFF_AFTER));
	put_number(out, ",\"growth\":", growth);
	put_number(out, ",\"change\":", ratio(growth, expected));
	put_number(out, ",\"margin\":", ratio(function->margin, expected));
	put_text(out, ",\"noise\":", diff_noise_names[function->noise]);
	if (function->caller) {
		put_text(out, ",\"caller\":{\"name\":", diff_name(diff, function->caller));
		put_number(out, ",\"growth\":", function->caller_growth);
	}
	buf_puts(out, function->caller ? "},\"path\":[" : ",\"caller\":null,\"path\":[");
	SCOPED(mem_release) uint32_t *path = diff_path(diff, function->node);
	for (const uint32_t *at = path; *at; at++)
		put_text(out, at == path ? "" : ",",
			 diff_name(diff, diff->nodes.items[*at].function));
	buf_puts(out, "]}");
}

// Nodes no wider than this are left out.
static double narrowest(const struct diff *diff)
{
	if (diff->nodes.count <= diff->options.max_nodes)
		return 0;
	// Doubles that are not negative are in the order of their bits.
	SCOPED(mem_release) int64_t *widths = mem_zeroed(diff->nodes.count, sizeof(*widths));
	for (size_t i = 0; i < diff->nodes.count; i++) {
		double width = diff_width(diff, diff->nodes.items[i].total);
		memcpy(&widths[i], &width, sizeof(width));
	}
	int64_t bits = rank_from_top(widths, diff->nodes.count, diff->options.max_nodes);
	double least;
	memcpy(&least, &bits, sizeof(least));
	return least;
}

static void put_tree(struct buf *out, const struct diff *diff)
{
	// A function's place among the names, from 1.
	SCOPED(mem_release) uint32_t *places = mem_zeroed(diff->functions.count, sizeof(*places));
	SCOPED(buf_deinit) struct buf names = { 0 };
	uint32_t name_count = 0;
	size_t hidden = 0;
	double least = narrowest(diff);
	buf_puts(out, ",\"nodes\":[");
	vec_each(node, &diff->nodes) {
		if (node->depth && diff_width(diff, node->total) <= least) {
			hidden += diff_width(diff, node->total) > 0;
			continue;
		}
		if (!places[node->function]) {
			put_text(&names, name_count ? "," : "", diff_name(diff, node->function));
			places[node->function] = ++name_count;
		}
		buf_printf(out, "%s[%u,%" PRIu32 ",\"%s\"", node->depth ? "," : "", node->depth,
			   places[node->function] - 1, kind_name(diff, node->function));
		put_number(out, ",", diff_amount(diff, node->total, DIFF_AFTER));
		put_number(out, ",", diff_amount(diff, node->self, DIFF_AFTER));
		put_number(out, ",", diff_amount(diff, node->total, DIFF_BEFORE));
		put_number(out, ",", diff_amount(diff, node->self, DIFF_BEFORE));
		buf_puts(out, "]");
	}
	buf_printf(out, "],\"names\":[%s],\"hidden_nodes\":%zu", buf_text(&names), hidden);
}

void diff_write_json(const struct diff *diff, size_t limit, struct buf *out)
{
	put_text(out, "{\"event\":", strtab_text(&diff->texts, diff->event));
	put_text(out, ",\"unit\":", strtab_text(&diff->texts, diff->unit));
	put_text(out, ",\"per\":", diff_per(diff));
	put_text(out, ",\"verdict\":", diff_verdict_names[diff->verdict]);
	put_side(out, "before", &diff->inputs[DIFF_BEFORE]);
	put_side(out, "after", &diff->inputs[DIFF_AFTER]);
	put_total(out, diff);
	buf_puts(out, ",\"functions\":[");
	size_t rows = diff_rows(diff);
	for (size_t i = 0; i < rows && out->size <= limit; i++) {
		buf_puts(out, i ? "," : "");
		put_function(out, diff, diff->ranked.items[i]);
	}
	buf_printf(out, "],\"more_functions\":%zu,\"notices\":[", diff->ranked.count - rows);
	vec_each(notice, &diff->notices)
		put_text(out, notice == diff->notices.items ? "" : ",", *notice);
	buf_puts(out, "]");
	if (diff->options.max_nodes)
		put_tree(out, diff);
	buf_puts(out, "}\n");
}
