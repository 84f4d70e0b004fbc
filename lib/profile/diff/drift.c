#include "profile/diff/drift.h"

#include <math.h>

#define VOTER_ERROR 0.3 // A function whose ratio is less sure than this has no vote.
#define STILL 0.03 // Ratios this near to 1, or to each other, are not told apart.
#define STEADY_ERRORS 2.5
#define LEAST_STEADY 0.05 // Of each side, to measure by.
#define SCATTER_VOTERS 5
#define MOST_SCATTER 0.1
#define MEDIAN_DEVIATION 0.6745 // Of a normal distribution.
#define MEDIAN_EFFICIENCY 0.37 // Of that as a measure of spread, against the variance.

// By a function's self. Ratios are logarithms, and errors theirs.
struct vote {
	double ratio, error, weight;
};

typedef VEC(struct vote) vote_list;

static int compare_votes(const void *left, const void *right)
{
	const struct vote *a = left, *b = right;
	return COMPARE(a->ratio, b->ratio);
}

// A large function has more say than a small one, but not in proportion, and no more than half.
static void collect_votes(const struct diff *diff, vote_list *votes)
{
	double sum = 0;
	vec_each(function, &diff->functions) {
		double before = function->self[DIFF_BEFORE], after = function->self[DIFF_AFTER];
		if (before <= 0 || after <= 0)
			continue;
		double error = sqrt(function->self_variance[DIFF_BEFORE] / (before * before) +
				    function->self_variance[DIFF_AFTER] / (after * after));
		double ratio = diff_amount(diff, function->self, DIFF_AFTER) /
			       diff_amount(diff, function->self, DIFF_BEFORE);
		double weight = sqrt(MIN(before / diff->inputs[DIFF_BEFORE].weight,
					 after / diff->inputs[DIFF_AFTER].weight));
		if (error > VOTER_ERROR)
			continue;
		vec_push(votes, (struct vote){ log(ratio), error, weight });
		sum += weight;
	}
	vec_each(vote, votes)
		if (votes->count > 1)
			vote->weight = MIN(vote->weight, sum - vote->weight);
	vec_sort(votes, compare_votes);
}

static double quantile(const vote_list *votes, double fraction)
{
	double sum = 0;
	vec_each(vote, votes)
		sum += vote->weight;
	sum *= fraction;
	vec_each(vote, votes)
		if ((sum -= vote->weight) <= 0)
			return vote->ratio;
	return 0;
}

// What must be added to sampling errors for half of the votes to lie as near as they should.
static double find_scatter(const vote_list *votes, double centre)
{
	vote_list needs = { 0 };
	vec_each(vote, votes) {
		double deviation = (vote->ratio - centre) / MEDIAN_DEVIATION;
		double excess = deviation * deviation - vote->error * vote->error;
		vec_push(&needs, (struct vote){ MAX(excess, 0), .weight = vote->weight });
	}
	vec_sort(&needs, compare_votes);
	double scatter = needs.count >= SCATTER_VOTERS ? sqrt(quantile(&needs, 0.5)) : 0;
	vec_free(&needs);
	return MIN(scatter, MOST_SCATTER);
}

static bool is_steady(const struct diff *diff, const struct diff_function *function)
{
	double before = diff->drift / diff->inputs[DIFF_BEFORE].divisor;
	double after = 1 / diff->inputs[DIFF_AFTER].divisor;
	double size = diff_expected(diff, function->self);
	double variance = function->self_variance[DIFF_BEFORE] * before * before +
			  function->self_variance[DIFF_AFTER] * after * after +
			  size * size * diff->scatter * diff->scatter;
	// A large function pulls the drift along, and so strays less from it.
	double rest = 1 - function->self[DIFF_BEFORE] / diff->nodes.items[0].total[DIFF_BEFORE];
	return fabs(diff_growth(diff, function->self)) <=
	       MAX(STEADY_ERRORS * sqrt(variance * MAX(rest, 0)), STILL * size);
}

// Fails, and changes nothing, if too little is steady.
static bool measure_steady(struct diff *diff)
{
	double steady[DIFF_SIDES] = { 0 };
	vec_each(node, &diff->nodes)
		each_side(side) steady[side] += node->steady ? node->self[side] : 0;
	each_side(side) if (steady[side] <
			    LEAST_STEADY * diff->inputs[side].weight / 2) return false;
	diff->drift =
		diff_amount(diff, steady, DIFF_AFTER) / diff_amount(diff, steady, DIFF_BEFORE);
	return true;
}

// Code that only one side has may be made of pieces that are each too small to stand out.
static void mark_steady(struct diff *diff)
{
	uint32_t lone_until = 0;
	for (uint32_t i = 1; i < diff->nodes.count; i++) {
		struct diff_node *node = &diff->nodes.items[i];
		const struct diff_function *function = &diff->functions.items[node->function];
		each_side(side)
		{
			const struct diff_input *input = &diff->inputs[side];
			if (function->kind != TREE_GROUP && function->total[!side] <= 0 &&
			    function->total[side] / input->weight * input->samples > 10)
				lone_until = MAX(lone_until, node->end);
		}
		node->steady = i >= lone_until && is_steady(diff, function);
	}
}

void drift_find(struct diff *diff, bool real)
{
	vote_list votes = { 0 };
	collect_votes(diff, &votes);
	const double *totals = diff->nodes.items[0].total;
	double whole =
		diff_amount(diff, totals, DIFF_AFTER) / diff_amount(diff, totals, DIFF_BEFORE);
	double centre = votes.count ? quantile(&votes, 0.5) : log(whole), still = 0, all = 0;
	diff->scatter = find_scatter(&votes, centre);
	diff->scatter_freedom = MEDIAN_EFFICIENCY * (double)votes.count;
	// Where parts of the profile disagree, the one that stood still is believed.
	vec_each(vote, &votes) {
		double reach = MAX(STILL, vote->error);
		bool apart = fabs(vote->ratio - centre) > STEADY_ERRORS * reach;
		still += apart && fabs(vote->ratio) <= 2 * reach ? vote->weight : 0;
		all += vote->weight;
	}
	vec_free(&votes);
	diff->drift = still > all * (real ? 0.15 : 0.35) ? 1 : exp(centre);
	for (int round = 0; round < 3; round++) {
		mark_steady(diff);
		if (measure_steady(diff))
			continue;
		// The sides have next to nothing in common, so only their amounts can be compared.
		vec_each(node, &diff->nodes)
			node->steady = true;
		diff->drift = 1;
		return;
	}
}

void drift_refine(struct diff *diff)
{
	SCOPED(mem_release) bool *earlier = mem_zeroed(diff->nodes.count, sizeof(*earlier));
	uint32_t changed_until = 0;
	for (uint32_t i = 1; i < diff->nodes.count; i++) {
		struct diff_node *node = &diff->nodes.items[i];
		if (diff->functions.items[node->function].verdict < DIFF_SAME)
			changed_until = MAX(changed_until, node->end);
		earlier[i] = node->steady;
		node->steady &= i >= changed_until;
	}
	if (measure_steady(diff))
		return;
	for (uint32_t i = 1; i < diff->nodes.count; i++)
		diff->nodes.items[i].steady = earlier[i];
}

// The functions say that it is the drift, and the runs that it is none. Each is believed by how
// sure it is, but the runs only within the scatter: the sides may be of two machines.
double drift_doubt(const struct diff *diff, const double *weights, const double *variances)
{
	if (diff->scatter <= 0)
		return 0;
	double variance = diff->scatter * diff->scatter, drift = log(diff->drift);
	each_side(side) variance +=
		weights[side] > 0 ? variances[side] / (weights[side] * weights[side]) : 0;
	double doubt = fabs(drift) * variance / (variance + diff->speed_variance);
	return -expm1(-copysign(MIN(doubt, diff->scatter), drift));
}
