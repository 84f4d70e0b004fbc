// The diff as a table for people.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "profile/diff/write.h"

#define FEW_RUNS 3

static bool is_time(const struct diff *diff)
{
	return strcmp(strtab_text(&diff->texts, diff->unit), "nanoseconds") == 0;
}

static bool is_load(const struct diff *diff)
{
	return is_time(diff) && strcmp(diff_per(diff), "second") == 0;
}

// With three digits.
static struct units_text rounded(double value, const char *unit)
{
	struct units_text result;
	double size = fabs(value);
	if (size >= 1e9 || (size > 0 && size < 1e-3))
		snprintf(result.text, sizeof(result.text), "%.2e%s", value, unit);
	else
		snprintf(result.text, sizeof(result.text), "%.*f%s",
			 size > 0 ? MAX(2 - (int)floor(log10(size)), 0) : 0, value, unit);
	return result;
}

struct units_text diff_amount_text(const struct diff *diff, double amount)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	if (!is_time(diff) || is_load(diff) || amount == 0)
		return rounded(is_load(diff) ? amount / SECOND : amount, "");
	size_t unit = 0;
	for (; unit + 1 < ARRAY_SIZE(units) && fabs(amount) >= 999.5; unit++)
		amount /= 1000;
	return rounded(amount, units[unit]);
}

static struct units_text percent(const char *sign, double part, double whole)
{
	struct units_text result = { "" };
	double value = MIN(100 * fabs(part) / (whole > 0 ? whole : 1), 99999);
	if (whole > 0)
		snprintf(result.text, sizeof(result.text), "%s%.*f%%",
			 sign	    ? sign
			 : part < 0 ? "-"
				    : "+",
			 value < 999, value);
	return result;
}

static struct units_text change_text(const double *weights, double growth, double expected)
{
	return weights[DIFF_BEFORE] <= 0  ? (struct units_text){ "new" }
	       : weights[DIFF_AFTER] <= 0 ? (struct units_text){ "gone" }
					  : percent(NULL, growth, expected);
}

struct units_text diff_change_text(const struct diff *diff, const double *weights)
{
	return change_text(weights, diff_growth(diff, weights), diff_expected(diff, weights));
}

void diff_append_summary(const struct diff *diff, struct buf *out)
{
	const double *totals = diff->nodes.items[0].total;
	double before = diff_amount(diff, totals, DIFF_BEFORE);
	double after = diff_amount(diff, totals, DIFF_AFTER);
	const char *per = diff_per(diff);
	buf_puts(out, diff->event ? strtab_text(&diff->texts, diff->event) : "samples");
	if (is_load(diff))
		buf_puts(out, diff->cpu_time ? ", in cores" : ", in threads");
	else
		buf_printf(out, ", per %s", strcmp(per, "work") == 0 ? "unit of work" : per);
	buf_printf(out, ": %s before, %s after", diff_amount_text(diff, before).text,
		   diff_amount_text(diff, after).text);
	if (diff->verdict != DIFF_UNKNOWN)
		buf_printf(out, " (%s, noise %s)", percent(NULL, after - before, before).text,
			   percent("", diff->total_margin, before).text);
}

static void append_side(struct buf *out, const char *title, const struct diff_input *input)
{
	size_t replicas = diff_replicas(input);
	buf_printf(out, "  %-8s%.0f samples", title, input->samples);
	if (input->runs)
		buf_printf(out, " in %zu run%s", input->runs, input->runs == 1 ? "" : "s");
	else if (input->end)
		buf_printf(out, " from %s for %s", units_time(input->start).text,
			   units_duration(input->end - input->start).text);
	if (input->runs <= 1 && replicas > 1)
		buf_printf(out, ", %zu replicas", replicas);
	if (input->cut_weight * 20 > input->weight)
		buf_printf(out, ", %s cut", percent("", input->cut_weight, input->weight).text);
	if (input->unnamed_weight * 20 > input->weight)
		buf_printf(out, ", %s unnamed",
			   percent("", input->unnamed_weight, input->weight).text);
	vec_each(loss, &input->remarks->losses)
		if (text_starts_with(profile_text(input->remarks, loss->name), "lost_"))
			buf_printf(out, ", %s %" PRIu64, profile_text(input->remarks, loss->name),
				   loss->count);
	vec_each(gap, &input->remarks->gaps)
		buf_printf(out, ", gaps of %s (%s)", units_duration(gap->end).text,
			   profile_text(input->remarks, gap->name));
	buf_puts(out, "\n");
}

static void append_row(struct buf *out, const struct diff *diff, uint32_t id)
{
	const struct diff_function *function = &diff->functions.items[id];
	double growth = diff_function_growth(diff, function);
	char signed_growth[sizeof(struct units_text) + 1];
	snprintf(signed_growth, sizeof(signed_growth), "%s%s", growth > 0 ? "+" : "",
		 diff_amount_text(diff, growth).text);
	buf_printf(out, "%9s %9s %9s %8s %7s  %-9s  %s",
		   diff_amount_text(diff, diff_amount(diff, function->total, DIFF_BEFORE)).text,
		   diff_amount_text(diff, diff_amount(diff, function->total, DIFF_AFTER)).text,
		   signed_growth, change_text(function->total, growth, function->expected).text,
		   percent("", function->margin, function->expected).text,
		   diff_verdict_names[function->verdict], diff_name(diff, id));
	if (function->follows)
		buf_printf(out, "  (follows %s)", diff_name(diff, function->follows));
	else if (function->caller)
		buf_printf(out, "  (called by %s)", diff_name(diff, function->caller));
	else if (function->kind == DIFF_PROCESS)
		buf_puts(out, "  (the process)");
	buf_puts(out, "\n");
}

static void append_conclusion(struct buf *out, const struct diff *diff)
{
	size_t counts[DIFF_UNKNOWN] = { 0 };
	vec_each(id, &diff->ranked)
		counts[diff->functions.items[*id].verdict]++;
	if (diff->total_verdict < DIFF_SAME)
		buf_printf(out, "The total %s.\n", diff_verdict_names[diff->total_verdict]);
	if (diff->verdict == DIFF_SAME)
		buf_puts(out, "Nothing changed by more than its noise and its threshold.\n");
	if (!counts[DIFF_REGRESSED] && !counts[DIFF_IMPROVED])
		return;
	const struct diff_function *first = &diff->functions.items[diff->ranked.items[0]];
	buf_printf(out, "Functions: %zu regressed, %zu improved. The first is in\n  ",
		   counts[DIFF_REGRESSED], counts[DIFF_IMPROVED]);
	SCOPED(mem_release) uint32_t *path = diff_path(diff, first->node);
	for (const uint32_t *at = path; *at; at++)
		buf_printf(out, "%s%s", diff_name(diff, diff->nodes.items[*at].function),
			   at[1] ? ";" : "\n");
}

void diff_write_top(const struct diff *diff, size_t limit, struct buf *out)
{
	diff_append_summary(diff, out);
	buf_puts(out, "\n");
	append_side(out, "before", &diff->inputs[DIFF_BEFORE]);
	append_side(out, "after", &diff->inputs[DIFF_AFTER]);
	if (fabs(diff->drift - 1) >= 0.0005)
		buf_printf(out, "Most functions drifted by %s. Growth is what lies beyond that.\n",
			   percent(NULL, diff->drift - 1, 1).text);
	size_t rows = diff_rows(diff);
	if (rows)
		buf_printf(out, "\n%9s %9s %9s %8s %7s  %-9s  FUNCTION\n", "BEFORE", "AFTER",
			   "GROWTH", "CHANGE", "NOISE", "VERDICT");
	for (size_t i = 0; i < rows && out->size <= limit; i++)
		append_row(out, diff, diff->ranked.items[i]);
	if (rows < diff->ranked.count)
		buf_printf(out, "%59sand %zu more\n", "", diff->ranked.count - rows);
	buf_puts(out, "\n");
	append_conclusion(out, diff);
	size_t runs = MIN(diff->inputs[DIFF_BEFORE].runs, diff->inputs[DIFF_AFTER].runs);
	if (runs && runs < FEW_RUNS && diff->verdict != DIFF_UNKNOWN)
		buf_printf(out, "Note: with %d runs a side, the noise between runs is measured.\n",
			   FEW_RUNS);
	vec_each(notice, &diff->notices)
		buf_printf(out, "Note: %s.\n", *notice);
}
