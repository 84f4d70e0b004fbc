#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "profile/diff/state.h"
#include "profile/grouping.h"

#define USUAL_THRESHOLD 0.05
#define LEAST_WORK 1e-9
#define MOST_WORK 1e18
#define USUAL_SLICES 12
#define MAX_NOTICES 20

const char *const diff_verdict_names[] = { "regressed", "improved", "same",
					   "moved",	"follows",  "unknown" };

static bool parse_work(const char *text, double *work, struct error *err)
{
	SCOPED(mem_release) char *first = mem_string(text);
	char *second = first;
	strsep(&second, ",");
	bool ok = second && units_parse_real(first, &work[DIFF_BEFORE], err) &&
		  units_parse_real(second, &work[DIFF_AFTER], err);
	each_side(side) ok &= work[side] >= LEAST_WORK && work[side] <= MOST_WORK;
	return ok || error_set(err, EINVAL,
			       "\"%.64s\" is not two positive numbers, such as 1000,1200: the work "
			       "done before and after",
			       text);
}

static bool parse_percent(const char *text, double *fraction, struct error *err)
{
	if (!text)
		return true;
	SCOPED(mem_release) char *number = mem_string(text);
	if (*number && number[strlen(number) - 1] == '%')
		number[strlen(number) - 1] = 0;
	if (!units_parse_real(number, fraction, err) || !(*fraction >= 0))
		return error_set(err, EINVAL, "\"%.64s\" is not a percentage, such as 5", text);
	*fraction /= 100;
	return true;
}

bool diff_options_parse(struct diff_options *options, const struct diff_settings *settings,
			bool as_flags, struct error *err)
{
	const char *dashes = as_flags ? "--" : "";
	options->threshold = USUAL_THRESHOLD;
	options->total_threshold = -1;
	options->replicas = settings->replicas ? settings->replicas : DIFF_USUAL_REPLICAS;
	if (strcmp(options->replicas, "none") == 0)
		options->replicas = "";
	if (settings->per && !parse_work(settings->per, options->work, err))
		return error_wrap(err, "%sper", dashes);
	if (!parse_percent(settings->threshold, &options->threshold, err))
		return error_wrap(err, "%sthreshold", dashes);
	if (!parse_percent(settings->total_threshold, &options->total_threshold, err))
		return error_wrap(err, "%s", as_flags ? "--total-threshold" : "total_threshold");
	SCOPED(grouping_deinit) struct grouping labels = { 0 };
	if (!grouping_init(&labels, options->replicas, false, err))
		return error_wrap(err, "%sreplicas", dashes);
	const char *event = options->output.event;
	return !event || strcmp(event, "all") != 0 ||
	       error_set(err, EINVAL, "%sevent: a diff is of one event, not of all", dashes);
}

struct diff *diff_create(const struct diff_options *options)
{
	struct diff *diff = mem_zeroed(1, sizeof(*diff));
	diff->options = *options;
	diff->drift = 1;
	each_side(side) diff->inputs[side].remarks = profile_create();
	strtab_add(&diff->texts, "", 0);
	vec_push(&diff->functions,
		 (struct diff_function){ strtab_add(&diff->texts, "all", 3), TREE_GROUP });
	vec_push(&diff->nodes, (struct diff_node){ 0 });
	return diff;
}

void diff_destroy(struct diff *diff)
{
	if (!diff)
		return;
	each_side(side)
	{
		strtab_deinit(&diff->inputs[side].replicas);
		profile_destroy(diff->inputs[side].remarks);
		vec_free(&diff->inputs[side].by_replica);
		vec_free(&diff->inputs[side].by_slice);
	}
	diff_end_adding(diff);
	diff_names_deinit(&diff->names);
	strtab_deinit(&diff->texts);
	vec_free(&diff->functions);
	vec_free(&diff->nodes);
	vec_free(&diff->cells);
	map_deinit(&diff->function_ids);
	map_deinit(&diff->spellings);
	map_deinit(&diff->children);
	vec_each(notice, &diff->notices)
		free(*notice);
	vec_free(&diff->notices);
	vec_free(&diff->ranked);
	free(diff);
}

static size_t cell_bytes(const struct diff *diff)
{
	size_t count = diff->cells.count;
	each_side(side) count +=
		diff->inputs[side].by_replica.count + diff->inputs[side].by_slice.count;
	return count * sizeof(struct diff_cell);
}

static size_t lasting_bytes(const struct diff *diff)
{
	return strtab_bytes(&diff->texts) + 2 * vec_bytes(&diff->functions) +
	       diff->nodes.count * sizeof(struct diff_node) + cell_bytes(diff) +
	       map_bytes(&diff->function_ids) + map_bytes(&diff->spellings);
}

size_t diff_bytes(const struct diff *diff)
{
	size_t bytes = lasting_bytes(diff) + map_bytes(&diff->children), packed = 0;
	vec_each(paths, &diff->paths)
		bytes += diff_paths_bytes(paths);
	each_side(side) packed = MAX(packed, diff->inputs[side].by_replica.count);
	return bytes + packed * sizeof(struct diff_cell) + diff->nodes.count * sizeof(uint32_t);
}

// Arranging makes a second copy of the cells. Ranking takes two numbers for each node.
size_t diff_bytes_to_conclude(const struct diff *diff)
{
	return lasting_bytes(diff) + cell_bytes(diff) + diff->nodes.count * 2 * sizeof(double);
}

void diff_notice(struct diff *diff, const char *fmt, ...)
{
	char text[1024];
	va_list arguments;
	va_start(arguments, fmt);
	vsnprintf(text, sizeof(text), fmt, arguments);
	va_end(arguments);
	vec_each(notice, &diff->notices)
		if (strcmp(*notice, text) == 0)
			return;
	SCOPED(buf_deinit) struct buf clean = { 0 };
	text_append_clean(&clean, text, strlen(text));
	if (diff->notices.count < MAX_NOTICES)
		vec_push(&diff->notices, mem_string(buf_text(&clean)));
}

// From 2m on, each is a multiple of the length of a collector's rollups.
static int64_t step_for(int64_t length)
{
	static const int64_t steps[] = { 10 * MILLISECOND,
					 20 * MILLISECOND,
					 50 * MILLISECOND,
					 100 * MILLISECOND,
					 200 * MILLISECOND,
					 500 * MILLISECOND,
					 SECOND,
					 2 * SECOND,
					 5 * SECOND,
					 10 * SECOND,
					 20 * SECOND,
					 30 * SECOND,
					 MINUTE,
					 2 * MINUTE,
					 4 * MINUTE,
					 10 * MINUTE,
					 20 * MINUTE,
					 30 * MINUTE };
	int64_t least = (length - 1) / USUAL_SLICES + 1;
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		if (steps[i] >= least)
			return steps[i];
	return ((least - 1) / HOUR + 1) * HOUR;
}

size_t diff_cut_range(struct diff *diff, enum diff_side side, int64_t since, int64_t until,
		      const int64_t **cuts)
{
	struct diff_input *input = &diff->inputs[side];
	since = MAX(since, 0);
	until = MAX(until, since);
	int64_t step = step_for(until - since);
	*cuts = input->cuts;
	input->cuts[0] = since;
	// An end that is under half a step joins its neighbour.
	for (int64_t cut = since / step * step; until - cut - step >= step / 2;) {
		cut += step;
		if (cut - since >= step / 2)
			input->cuts[++input->slices] = cut;
	}
	input->cuts[++input->slices] = until;
	return input->slices;
}

static void set_divisors(struct diff *diff)
{
	each_side(side)
	{
		struct diff_input *input = &diff->inputs[side];
		double seconds = 0;
		for (size_t i = 0; i < input->slices; i++)
			seconds += input->seconds[i];
		input->divisor = diff->options.work[side] ? diff->options.work[side]
				 : input->runs		  ? (double)input->runs
				 : seconds > 0		  ? seconds
							  : 1;
	}
}

enum diff_verdict diff_conclude(struct diff *diff)
{
	static const char *const sides[] = { "before", "after" };
	diff_end_adding(diff);
	set_divisors(diff);
	diff_arrange(diff);
	diff->verdict = diff->total_verdict = DIFF_SAME;
	each_side(side)
	{
		if (diff->inputs[side].weight > 0)
			continue;
		diff_notice(diff, "the %s side has no samples", sides[side]);
		diff->verdict = diff->total_verdict = DIFF_UNKNOWN;
	}
	if (diff->verdict != DIFF_UNKNOWN)
		diff_rank(diff);
	each_side(side)
	{
		const struct profile *remarks = diff->inputs[side].remarks;
		vec_each(notice, &remarks->notices)
			diff_notice(diff, "%s: %s", sides[side], profile_text(remarks, *notice));
	}
	return diff->verdict;
}
