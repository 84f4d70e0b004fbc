#include "profile/diff/noise.h"

#include <math.h>

#include "profile/diff/drift.h"
#include "profile/diff/level.h"

// A variance from a few replicas is itself unsure. Sampling theory already gives a part of it, and
// is counted as this many degrees of freedom.
#define PRIOR_FREEDOM 4
#define ENOUGH_RUNS 3 // From so many on, runs show all the noise that their slices could.
// A run's slices also differ by its phases, which are no noise. Beyond this fraction of a function,
// they are taken for that; but a small function may come in bursts, as interrupts do.
#define MOST_RUN_NOISE 0.1
#define BURST_SHARE 0.01 // Of the total.
// From run to run, a function under this share of the total strays further than the scatter, by
// the square root of how much smaller it is.
#define LARGE_SHARE 0.5

struct estimate {
	double variance, freedom; // Both 0 if there is none.
};

// One function's samples, or the steady ones.
struct sums {
	struct diff_tally tally[DIFF_SIDES];
	double weight[DIFF_SIDES], variance[DIFF_SIDES], steady_variance[DIFF_SIDES];
};

struct process {
	float all[DIFF_SIDES][DIFF_MAX_REPLICAS], steady[DIFF_SIDES][DIFF_MAX_REPLICAS];
	double own[DIFF_SIDES]; // The weight in it of the function at hand.
};

struct judge {
	struct diff *diff;
	struct sums steady, own;
	struct process *processes;
	double doubt; // From drift_doubt().
	VEC(uint32_t) met; // The processes in which the function at hand runs.
};

static double square(double value)
{
	return value * value;
}

static double normal_critical_value(double chance)
{
	double low = 0, high = 40;
	while (high - low > 1e-3) {
		double middle = (low + high) / 2;
		*(erfc(middle / M_SQRT2) / 2 > chance ? &low : &high) = middle;
	}
	return high;
}

double noise_critical_value(double chance, double freedom)
{
	double stretch = (freedom - 1.5) / square(freedom - 1);
	return sqrt(freedom * expm1(square(normal_critical_value(chance)) * stretch));
}

// Of the sum of some values, from how far each is from what was expected of it. Units of unequal
// size count as fewer.
static struct estimate from_residuals(const double *residuals, const double *expected, size_t count)
{
	double squares = 0, sum = 0, sizes = 0;
	for (size_t i = 0; i < count; i++) {
		squares += square(residuals[i]);
		sum += expected[i];
		sizes += square(expected[i]);
	}
	double units = sizes > 0 ? square(sum) / sizes : 0;
	return units < 1.5 ? (struct estimate){ 0 }
			   : (struct estimate){ squares * units / (units - 1), units - 1 };
}

// Of a difference, with Welch's degrees of freedom.
static struct estimate combine(struct estimate a, struct estimate b)
{
	double spread = (a.freedom > 0 ? square(a.variance) / a.freedom : 0) +
			(b.freedom > 0 ? square(b.variance) / b.freedom : 0);
	double variance = a.variance + b.variance;
	return (struct estimate){ variance,
				  spread > 0 ? square(variance) / spread : a.freedom + b.freedom };
}

// A side's values, as amounts, against a yardstick that has the same units.
struct fit {
	double residuals[DIFF_MAX_REPLICAS], expected[DIFF_MAX_REPLICAS];
};

static struct fit fit_to(const double *values, const double *yardstick, size_t count, double scale)
{
	struct fit fit = { 0 };
	double sum = 0, length = 0;
	for (size_t i = 0; i < count; i++) {
		sum += values[i];
		length += yardstick[i];
	}
	for (size_t i = 0; i < count && length > 0; i++) {
		fit.expected[i] = scale * sum * yardstick[i] / length;
		fit.residuals[i] = scale * values[i] - fit.expected[i];
	}
	return fit;
}

static double scale_of(const struct diff *diff, enum diff_side side)
{
	return (side == DIFF_BEFORE ? diff->drift : 1) / diff->inputs[side].divisor;
}

// What both sides do at the same point, as in a phase of a run or an hour of the day, cancels.
static struct estimate across_slices(const struct diff *diff, struct fit fits[DIFF_SIDES])
{
	size_t before = diff->inputs[DIFF_BEFORE].slices, after = diff->inputs[DIFF_AFTER].slices;
	struct fit *a = &fits[DIFF_AFTER], *b = &fits[DIFF_BEFORE];
	if (before != after)
		return combine(from_residuals(b->residuals, b->expected, before),
			       from_residuals(a->residuals, a->expected, after));
	for (size_t i = 0; i < after; i++) {
		a->residuals[i] -= b->residuals[i];
		a->expected[i] += b->expected[i];
	}
	return from_residuals(a->residuals, a->expected, after);
}

// A side with one replica is taken to vary as each replica of the other does.
static struct estimate across_replicas(const struct fit fits[DIFF_SIDES])
{
	struct estimate sides[DIFF_SIDES];
	each_side(side) sides[side] =
		from_residuals(fits[side].residuals, fits[side].expected, DIFF_MAX_REPLICAS);
	each_side(side) if (sides[side].freedom > 0 && sides[!side].freedom <= 0) return (
		struct estimate){ sides[side].variance * (sides[side].freedom + 2),
				  sides[side].freedom };
	return combine(sides[DIFF_BEFORE], sides[DIFF_AFTER]);
}

// Sampling's variance is known, so only what lies beyond it is held to the stricter t.
static double margin_of(double sampling, struct estimate seen, double chance)
{
	double margin = square(normal_critical_value(chance)) * sampling;
	if (seen.variance > sampling)
		margin += square(noise_critical_value(chance, seen.freedom + PRIOR_FREEDOM)) *
			  (seen.variance - sampling);
	return sqrt(margin);
}

// Those from `first` up to `end`. The tallies are most of the work, and are needed only if `wide`.
static void add_nodes(const struct diff *diff, const struct diff_node *first,
		      const struct diff_node *end, bool wide, struct sums *sums)
{
	for (const struct diff_node *node = first; node < end; node++) {
		each_side(side)
		{
			sums->weight[side] += node->self[side];
			sums->variance[side] += node->variance[side];
			sums->steady_variance[side] += node->steady ? node->variance[side] : 0;
		}
	}
	for (uint32_t i = first->first_cell; wide && i < end->first_cell; i++) {
		struct diff_cell cell = diff->cells.items[i];
		sums->tally[cell.side].places[cell.place] += cell.weight;
	}
}

bool noise_judge_total(struct diff *diff)
{
	struct sums all = { 0 };
	add_nodes(diff, diff->nodes.items, diff->nodes.items + diff->nodes.count, true, &all);
	struct fit slices[DIFF_SIDES], runs[DIFF_SIDES];
	double sampling = 0;
	each_side(side)
	{
		const struct diff_input *input = &diff->inputs[side];
		double counts[DIFF_MAX_REPLICAS] = { 0 }, scale = 1 / input->divisor;
		for (size_t i = 0; input->runs > 1 && i < input->runs; i++)
			counts[i % DIFF_MAX_REPLICAS]++;
		runs[side] = fit_to(all.tally[side].replicas, counts, DIFF_MAX_REPLICAS, scale);
		slices[side] = fit_to(all.tally[side].slices, input->seconds, input->slices, scale);
		sampling += all.variance[side] * square(scale);
	}
	struct estimate seen = across_replicas(runs);
	diff->speed_variance =
		seen.freedom > 0 ? seen.variance / square(diff_width(diff, all.weight)) : INFINITY;
	if (seen.freedom <= 0)
		seen = across_slices(diff, slices);
	diff->total_margin = margin_of(sampling, seen, NOISE_FALSE_ALARMS / 4);
	return seen.freedom > 0;
}

static void add_function(struct judge *j, uint32_t function, bool wide)
{
	const struct diff_node *nodes = j->diff->nodes.items;
	vec_each(process, &j->met)
		memset(j->processes[*process].own, 0, sizeof(j->processes->own));
	j->met.count = 0;
	j->own = (struct sums){ 0 };
	diff_each_node(at, j->diff, function)
	{
		struct process *process = &j->processes[nodes[at].process];
		__builtin_prefetch(&nodes[nodes[at].next]);
		__builtin_prefetch(&nodes[nodes[at].next].outermost);
		if (!nodes[at].outermost)
			continue;
		if (process->own[DIFF_BEFORE] + process->own[DIFF_AFTER] <= 0)
			vec_push(&j->met, nodes[at].process);
		each_side(side) process->own[side] += nodes[at].total[side];
		add_nodes(j->diff, &nodes[at], &nodes[nodes[at].end], wide, &j->own);
	}
}

// Hosts and pods run different programs, so a function is expected only where its process ran.
static struct fit fit_replicas(const struct judge *j, enum diff_side side)
{
	const double *values = j->own.tally[side].replicas;
	double expected[DIFF_MAX_REPLICAS] = { 0 }, scale = scale_of(j->diff, side);
	if (j->diff->inputs[side].runs > 1)
		return fit_to(values, j->steady.tally[side].replicas, DIFF_MAX_REPLICAS, scale);
	vec_each(id, &j->met) {
		const struct process *process = &j->processes[*id];
		double all = 0, steady = 0;
		for (size_t i = 0; i < DIFF_MAX_REPLICAS; i++) {
			all += process->all[side][i];
			steady += process->steady[side][i];
		}
		for (size_t i = 0; i < DIFF_MAX_REPLICAS && all > 0; i++)
			expected[i] += process->own[side] *
				       (steady > all / 4 ? process->steady[side][i] / steady
							 : process->all[side][i] / all);
	}
	return fit_to(values, expected, DIFF_MAX_REPLICAS, scale);
}

// Of the function less its multiple of the steady nodes, some of which may be its own.
static double sampling_variance(const struct judge *j)
{
	double variance = 0;
	each_side(side)
	{
		double ratio = j->own.weight[side] / j->steady.weight[side];
		double shared = j->own.steady_variance[side];
		ratio = j->diff->options.absolute ? 0 : ratio;
		variance += square(scale_of(j->diff, side)) *
			    (MAX(j->own.variance[side] - shared, 0) + square(1 - ratio) * shared +
			     square(ratio) * MAX(j->steady.variance[side] - shared, 0));
	}
	return variance;
}

static void judge_function(struct judge *j, struct diff_function *function, double chance,
			   bool wide)
{
	const struct diff *diff = j->diff;
	struct level_cost cost = level_cost(diff, j->own.weight, j->own.variance);
	double sampling = sampling_variance(j) * cost.variance;
	double size = diff_expected(diff, function->total);
	struct estimate seen[NOISE_FUNCTIONS + 1] = { 0 };
	struct fit slices[DIFF_SIDES], replicas[DIFF_SIDES];
	size_t runs = SIZE_MAX, fewest = SIZE_MAX;
	each_side(side)
	{
		const struct diff_input *input = &diff->inputs[side];
		slices[side] = fit_to(j->own.tally[side].slices, j->steady.tally[side].slices,
				      input->slices, scale_of(diff, side));
		replicas[side] = fit_replicas(j, side);
		runs = MIN(runs, input->runs);
		fewest = MIN(fewest, diff_replicas(input));
	}
	if (wide) {
		seen[NOISE_REPLICAS] = across_replicas(replicas);
		seen[NOISE_REPLICAS].variance *= cost.variance / cost.residuals;
		seen[NOISE_REPLICAS].freedom *= cost.residuals;
		if (runs < ENOUGH_RUNS)
			seen[NOISE_SLICES] = across_slices(diff, slices);
		double whole = diff_expected(diff, diff->nodes.items[0].total);
		double most = MAX(MOST_RUN_NOISE * size, BURST_SHARE * whole);
		if (runs)
			seen[NOISE_SLICES].variance =
				MIN(seen[NOISE_SLICES].variance, sampling + square(most));
		double scattered = size * MAX(size, runs ? LARGE_SHARE * whole : 0);
		if (fewest < ENOUGH_RUNS)
			seen[NOISE_FUNCTIONS] =
				(struct estimate){ sampling + square(diff->scatter) * scattered,
						   diff->scatter_freedom };
	}
	function->margin = function->noise = 0;
	for (size_t i = 0; i < (wide ? ARRAY_SIZE(seen) : 1); i++) {
		double margin = margin_of(sampling, seen[i], chance);
		function->noise = margin > function->margin ? (uint8_t)i : function->noise;
		function->margin = MAX(function->margin, margin);
	}
	// What seems to move against a doubtful drift may only have stood still.
	if (diff_growth(diff, function->total) * j->doubt < 0)
		function->margin += fabs(j->doubt) * size;
}

static void sum_yardsticks(struct judge *j)
{
	vec_each(node, &j->diff->nodes) {
		struct process *process = &j->processes[node->process];
		if (node->steady)
			add_nodes(j->diff, node, node + 1, true, &j->steady);
		for (uint32_t i = node[0].first_cell; i < node[1].first_cell; i++) {
			const struct diff_cell *cell = &j->diff->cells.items[i];
			if (cell->place >= DIFF_MAX_REPLICAS)
				continue;
			process->all[cell->side][cell->place] += cell->weight;
			process->steady[cell->side][cell->place] += node->steady ? cell->weight : 0;
		}
	}
}

// The chance of a false alarm is shared among the functions by their widths.
void noise_judge_functions(struct diff *diff, double least)
{
	struct judge j = { diff,
			   .processes = mem_zeroed(diff->processes + 1, sizeof(*j.processes)) };
	sum_yardsticks(&j);
	j.doubt = drift_doubt(diff, j.steady.weight, j.steady.variance);
	double widths = least;
	for (uint32_t i = 1; i < diff->functions.count; i++) {
		double width = diff_width(diff, diff->functions.items[i].total);
		widths += diff->functions.items[i].kind != TREE_GROUP && width >= least ? width : 0;
	}
	for (uint32_t i = 1; i < diff->functions.count; i++) {
		struct diff_function *function = &diff->functions.items[i];
		double width = diff_width(diff, function->total);
		if (function->kind == TREE_GROUP || width <= 0)
			continue;
		add_function(&j, i, width >= least);
		judge_function(&j, function, NOISE_FALSE_ALARMS * MAX(width, least) / widths,
			       width >= least);
	}
	free(j.processes);
	vec_free(&j.met);
}
