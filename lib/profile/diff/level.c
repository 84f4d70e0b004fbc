#include "profile/diff/level.h"

#include <math.h>

// A function's tilt is how far the logarithm of its share moves with that of a run's length: -1 if
// a slow machine does not slow it at all. Before the runs are seen, it is 0 with this deviation.
#define USUAL_TILT 0.5
#define LEAST_TILT (-1)
#define MOST_TILT 2
#define LEAST_SPREAD 0.02 // Of speeds, to be worth levelling.
#define SPREAD_ERRORS 2 // Nor is a spread that is within so many errors of sampling.
// Sides that are further apart than both of these differ by something of which their runs tell
// nothing, such as the machine or the amount of work.
#define MOST_GAP 0.5
#define GAP_SPREADS 1.25
#define PRIOR_FREEDOM 2 // What the belief that runs differ only by sampling counts for.

struct level_node {
	double self[DIFF_SIDES];
	float variance;
};

// Runs are pooled into places, as replicas are.
typedef double by_place[DIFF_SIDES][DIFF_MAX_REPLICAS];

struct speeds {
	by_place parts; // Of its side's steady weight.
	by_place slowness; // The logarithm of the steady weight of a run, less its side's mean.
	struct diff_speeds summary;
};

static void save(struct level *level, const struct diff *diff)
{
	level->nodes = mem_zeroed(diff->nodes.count, sizeof(*level->nodes));
	level->cells = mem_zeroed(diff->cells.count, sizeof(*level->cells));
	for (size_t i = 0; i < diff->nodes.count; i++) {
		memcpy(level->nodes[i].self, diff->nodes.items[i].self, sizeof(level->nodes->self));
		level->nodes[i].variance = diff->nodes.items[i].variance[DIFF_BEFORE];
	}
	for (size_t i = 0; i < diff->cells.count; i++)
		level->cells[i] = diff->cells.items[i].weight;
}

static void restore(const struct level *level, struct diff *diff)
{
	if (!level->nodes)
		return;
	for (size_t i = 0; i < diff->nodes.count; i++) {
		memcpy(diff->nodes.items[i].self, level->nodes[i].self, sizeof(level->nodes->self));
		diff->nodes.items[i].variance[DIFF_BEFORE] = level->nodes[i].variance;
	}
	for (size_t i = 0; i < diff->cells.count; i++)
		diff->cells.items[i].weight = level->cells[i];
	diff->speeds = (struct diff_speeds){ 0 };
	diff_add_up(diff);
}

// The places of a lone run are its hosts and pods, which count as one here.
static size_t run_of(const struct diff *diff, const struct diff_cell *cell)
{
	return diff->inputs[cell->side].runs > 1 ? cell->place : 0;
}

static void add_node(const struct diff *diff, const struct diff_node *node, by_place weights)
{
	for (uint32_t i = node[0].first_cell; i < node[1].first_cell; i++) {
		const struct diff_cell *cell = &diff->cells.items[i];
		if (cell->place < DIFF_MAX_REPLICAS)
			weights[cell->side][run_of(diff, cell)] += cell->weight;
	}
}

// Fails if they differ only by chance, or by too little to span the gap between the sides.
static bool measure_speeds(const struct diff *diff, struct speeds *speeds)
{
	double sums[DIFF_SIDES] = { 0 }, variances[DIFF_SIDES] = { 0 }, means[DIFF_SIDES] = { 0 };
	vec_each(node, &diff->nodes) {
		if (!node->steady)
			continue;
		add_node(diff, node, speeds->parts);
		each_side(side)
		{
			sums[side] += node->self[side];
			variances[side] += node->variance[side];
		}
	}
	struct diff_speeds *summary = &speeds->summary;
	double chance = 0;
	each_side(side)
	{
		const struct diff_input *input = &diff->inputs[side];
		double *parts = speeds->parts[side], *slowness = speeds->slowness[side];
		double places = 0;
		for (size_t i = 0; i < DIFF_MAX_REPLICAS; i++) {
			if (parts[i] <= 0)
				continue;
			size_t runs = (input->runs - i - 1) / DIFF_MAX_REPLICAS + 1;
			slowness[i] =
				log(parts[i] / (double)runs * (double)input->runs / input->divisor);
			parts[i] /= sums[side];
			means[side] += parts[i] * slowness[i];
			places++;
		}
		if (!places)
			return false;
		for (size_t i = 0; i < DIFF_MAX_REPLICAS; i++) {
			slowness[i] -= parts[i] > 0 ? means[side] : 0;
			summary->variances[side] += parts[i] * slowness[i] * slowness[i];
		}
		summary->freedom += places - 1;
		chance += (places - 1) * variances[side] / (sums[side] * sums[side]);
	}
	summary->gap = means[DIFF_AFTER] - means[DIFF_BEFORE];
	double spread = sqrt(summary->variances[DIFF_BEFORE] + summary->variances[DIFF_AFTER]);
	if (fabs(summary->gap) > MAX(MOST_GAP, GAP_SPREADS * spread))
		return false;
	return summary->freedom >= 2 && spread > MAX(LEAST_SPREAD, SPREAD_ERRORS * sqrt(chance));
}

static double prior_information(void)
{
	return 1 / (USUAL_TILT * USUAL_TILT);
}

// By least squares within each side. Runs that stray from the line make it less believed.
static double fit_tilt(const struct diff_function *function, const struct speeds *speeds,
		       by_place weights)
{
	double information = 0, evidence = 0, squares = 0;
	each_side(side)
	{
		if (function->self[side] <= 0 || function->self_variance[side] <= 0)
			continue;
		double sample = function->self_variance[side] / function->self[side];
		for (size_t i = 0; i < DIFF_MAX_REPLICAS; i++) {
			double expected = function->self[side] * speeds->parts[side][i];
			double residual = weights[side][i] - expected;
			double slowness = speeds->slowness[side][i];
			information += expected * slowness * slowness / sample;
			evidence += residual * slowness / sample;
			squares += expected > 0 ? residual * residual / expected / sample : 0;
		}
	}
	if (information <= 0)
		return 0;
	double excess = (squares - evidence * evidence / information + PRIOR_FREEDOM) /
			(speeds->summary.freedom - 1 + PRIOR_FREEDOM);
	double tilt = evidence / (information + MAX(excess, 1) * prior_information());
	return MIN(MAX(tilt, LEAST_TILT), MOST_TILT);
}

static void level_function(struct diff *diff, uint32_t id, const struct speeds *speeds)
{
	by_place weights = { 0 }, factors;
	diff_each_node(at, diff, id) add_node(diff, &diff->nodes.items[at], weights);
	double tilt = fit_tilt(&diff->functions.items[id], speeds, weights);
	double wholes[DIFF_SIDES] = { exp(tilt * speeds->summary.gap), 1 };
	each_side(side)
	{
		// The runs of a side only trade weight among themselves.
		double recorded = 0, levelled = 0;
		for (size_t i = 0; i < DIFF_MAX_REPLICAS; i++) {
			factors[side][i] = exp(-tilt * speeds->slowness[side][i]);
			recorded += weights[side][i];
			levelled += weights[side][i] * factors[side][i];
		}
		for (size_t i = 0; i < DIFF_MAX_REPLICAS && levelled > 0; i++)
			factors[side][i] *= recorded / levelled;
	}
	diff_each_node(at, diff, id)
	{
		struct diff_node *node = &diff->nodes.items[at];
		node->self[DIFF_BEFORE] *= wholes[DIFF_BEFORE];
		node->variance[DIFF_BEFORE] *= (float)(wholes[DIFF_BEFORE] * wholes[DIFF_BEFORE]);
		for (uint32_t i = node[0].first_cell; i < node[1].first_cell; i++) {
			struct diff_cell *cell = &diff->cells.items[i];
			cell->weight *= (float)wholes[cell->side];
			if (cell->place < DIFF_MAX_REPLICAS)
				cell->weight *= (float)factors[cell->side][run_of(diff, cell)];
		}
	}
}

bool level_runs(struct level *level, struct diff *diff)
{
	struct speeds speeds = { 0 };
	if (!diff->inputs[DIFF_BEFORE].runs || !diff->inputs[DIFF_AFTER].runs ||
	    !measure_speeds(diff, &speeds))
		return false;
	save(level, diff);
	for (uint32_t i = 1; i < diff->functions.count; i++)
		level_function(diff, i, &speeds);
	diff->speeds = speeds.summary;
	diff_add_up(diff);
	diff_notice(diff, "the runs differ in speed, and show each function's own drift");
	return true;
}

void level_finish(struct level *level, struct diff *diff)
{
	vec_each(function, &diff->functions)
		function->expected = diff_expected(diff, function->total);
	restore(level, diff);
	free(level->nodes);
	free(level->cells);
	*level = (struct level){ 0 };
}

// As if it had one tilt. Those of its callees are each less sure, so they move it less.
struct level_cost level_cost(const struct diff *diff, const double *weights,
			     const double *variances)
{
	const struct diff_speeds *speeds = &diff->speeds;
	double information = 0, sampling = 0;
	each_side(side)
	{
		if (weights[side] <= 0 || variances[side] <= 0)
			continue;
		double samples = weights[side] * weights[side] / variances[side];
		information += samples * speeds->variances[side];
		sampling += 1 / samples;
	}
	if (information <= 0)
		return (struct level_cost){ 1, 1 };
	double trust = information / (information + prior_information());
	double shift = trust * speeds->gap, freedom = trust * (2 - trust);
	return (struct level_cost){ 1 + shift * shift / information / sampling,
				    1 - freedom / speeds->freedom };
}
