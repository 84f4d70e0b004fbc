// Finds the functions that account for the change, one at a time.
//
// Growth shows in every caller of its cause and in every callee. The cause is where it is most
// concentrated: the square of the growth over the width is lower in a caller, where other work
// dilutes it, and in a callee, which has only a part. Once a cause is found, its growth is taken
// out of the tree, and what is left of the other functions' is looked at again.
#include <math.h>

#include "profile/diff/drift.h"
#include "profile/diff/level.h"
#include "profile/diff/moved.h"
#include "profile/diff/noise.h"

#define LEAST_SHARE 0.0025 // Of the total, for growth to count.
// Of the smaller total. A shared machine's speed can halve from one run to the next, so where the
// total's noise cannot be measured, less than that says nothing.
#define TOTAL_THRESHOLD 0.3
#define BLIND_TOTAL_THRESHOLD 1.0
#define MAX_CAUSES 100
#define MAX_LEADS 20 // Causes that noise could explain.
#define LEAD_MARGIN 0.25 // Those that pass this part of their margin are taken first.
#define WRAPPER 0.95 // A callee that explains this much of a function is preferred to it.
#define MOST_GROWTH 0.6 // Of a function's, for a callee to bear it.
#define TWIN_WIDTH 0.9 // A function and a callee that share this much of each one's width are one.

struct suspect {
	double left[DIFF_SIDES]; // Its weights, less what has been explained.
	double taken; // The most that one cause explained of it.
	double within[DIFF_SIDES]; // Scratch: its weights under another suspect.
	bool hot, settled;
	bool passed; // The search for the cause at hand has been through it.
	int8_t moved; // 0 until that has been asked, and then 1 or -1.
};

struct ranking {
	struct diff *diff;
	double least; // An amount.
	bool leads; // Whether it has gone on to those.
	double lead_margin; // The part of its margin that one must then pass.
	double (*left)[DIFF_SIDES]; // For each node: its total, less what has been explained.
	struct suspect *suspects; // For each function.
	VEC(uint32_t) wide; // The functions that could be causes.
};

static double score_of(const struct diff *diff, const double *weights)
{
	double growth = diff_growth(diff, weights);
	double width = diff_expected(diff, weights) + diff_amount(diff, weights, DIFF_AFTER);
	return width > 0 ? growth * growth / width : 0;
}

// Growth over width, from -1 to 1.
static double density_of(const struct diff *diff, const double *weights)
{
	double growth = diff_growth(diff, weights);
	return growth != 0 ? score_of(diff, weights) / growth : 0;
}

// Taking out a cause evenly can leave a false remainder, which the real growth lacks.
static double growth_left(const struct ranking *r, uint32_t id)
{
	double left = diff_growth(r->diff, r->suspects[id].left);
	double whole = diff_growth(r->diff, r->diff->functions.items[id].total);
	return left * whole <= 0 ? 0 : fabs(left) < fabs(whole) ? left : whole;
}

static bool has_moved(struct ranking *r, uint32_t id)
{
	struct suspect *suspect = &r->suspects[id];
	if (!suspect->moved)
		suspect->moved = moved_explains(r->diff, id) ? 1 : -1;
	return suspect->moved > 0;
}

static bool is_hot(struct ranking *r, uint32_t id)
{
	const struct diff *diff = r->diff;
	const struct diff_function *function = &diff->functions.items[id];
	struct suspect *suspect = &r->suspects[id];
	double growth = fabs(growth_left(r, id));
	double threshold = diff->options.threshold * diff_expected(diff, function->total);
	if (suspect->settled || growth < r->least ||
	    growth <= (r->leads ? r->lead_margin * function->margin
				: MAX(function->margin, threshold)))
		return false;
	return !has_moved(r, id);
}

// Fills in `within`, and adds up in `denser` the hot callees whose growth is more concentrated.
static void look_within(struct ranking *r, uint32_t id, double *denser)
{
	const struct diff *diff = r->diff;
	const struct diff_node *nodes = diff->nodes.items;
	double density = density_of(diff, r->suspects[id].left);
	vec_each(other, &r->wide)
		memset(r->suspects[*other].within, 0, sizeof(r->suspects->within));
	diff_each_node(at, diff, id)
	{
		for (uint32_t i = at + 1, counted = 0; nodes[at].outermost && i < nodes[at].end;
		     i++) {
			struct suspect *callee = &r->suspects[nodes[i].function];
			if (!nodes[i].outermost)
				continue;
			bool counts = callee->hot && i >= counted &&
				      density_of(diff, callee->left) / density > 1;
			counted = counts ? nodes[i].end : counted;
			each_side(side)
			{
				callee->within[side] += r->left[i][side];
				denser[side] += counts ? r->left[i][side] : 0;
			}
		}
	}
}

// After look_within(). A callee that has most of a function's growth is its cause, even if the
// callee's own margin is too wide to show that; or 0.
static uint32_t bearing_callee(struct ranking *r, uint32_t id)
{
	const struct diff *diff = r->diff;
	const double *own = r->suspects[id].left;
	double growth = diff_growth(diff, own), most = 0;
	uint32_t best = 0;
	vec_each(other, &r->wide) {
		const struct suspect *callee = &r->suspects[*other];
		if (callee->settled || callee->passed ||
		    !(diff_growth(diff, callee->within) / growth > MOST_GROWTH) ||
		    !(growth_left(r, *other) / growth > MOST_GROWTH))
			continue;
		double score = score_of(diff, callee->left);
		double width = MAX(diff_width(diff, own), diff_width(diff, callee->left));
		bool twin = diff_width(diff, callee->within) > TWIN_WIDTH * width;
		if (score > most && (twin || score > score_of(diff, own)) &&
		    !has_moved(r, *other)) {
			most = score;
			best = *other;
		}
	}
	return best;
}

// A callee that explains a function's growth as well as it does, alone or with others; or 0.
static uint32_t better_callee(struct ranking *r, uint32_t id)
{
	const struct diff *diff = r->diff;
	const double *own = r->suspects[id].left;
	double denser[DIFF_SIDES] = { 0 }, most = 0;
	uint32_t best = 0;
	look_within(r, id, denser);
	vec_each(other, &r->wide) {
		const struct suspect *callee = &r->suspects[*other];
		double score = score_of(diff, callee->within);
		if (callee->hot && score > most &&
		    diff_growth(diff, callee->within) * diff_growth(diff, own) > 0 &&
		    diff_growth(diff, callee->left) * diff_growth(diff, own) > 0) {
			most = score;
			best = *other;
		}
	}
	// Nor is it a helper that changed only here, where it is most of what the function does.
	if (best && score_of(diff, r->suspects[best].left) < most / 2 &&
	    most < 1.5 * score_of(diff, own))
		return 0;
	return most >= WRAPPER * score_of(diff, own) || score_of(diff, denser) > score_of(diff, own)
		       ? best
		       : 0;
}

static uint32_t next_cause(struct ranking *r)
{
	uint32_t best = 0;
	double most = 0;
	vec_each(id, &r->wide) {
		struct suspect *suspect = &r->suspects[*id];
		suspect->hot = is_hot(r, *id);
		suspect->passed = false;
		if (suspect->hot && score_of(r->diff, suspect->left) > most) {
			most = score_of(r->diff, suspect->left);
			best = *id;
		}
	}
	for (uint32_t callee; best; best = callee) {
		r->suspects[best].hot = false;
		r->suspects[best].passed = true;
		if (!(callee = better_callee(r, best)) && !(callee = bearing_callee(r, best)))
			break;
	}
	return best;
}

static void take_from(struct ranking *r, uint32_t node, enum diff_side side, double weight)
{
	const struct diff_node *row = &r->diff->nodes.items[node];
	r->left[node][side] -= weight;
	r->suspects[row->function].left[side] -= row->outermost ? weight : 0;
}

// Shrinks the wider side of a cause's subtrees, until it has no growth.
static void take_out(struct ranking *r, uint32_t cause)
{
	struct diff *diff = r->diff;
	const struct diff_node *nodes = diff->nodes.items;
	double growth = diff_growth(diff, r->suspects[cause].left);
	enum diff_side side = growth > 0 ? DIFF_AFTER : DIFF_BEFORE;
	double gross = 0; // The growth of those of its nodes that went the same way.
	diff_each_node(at, diff, cause) if (nodes[at].outermost &&
					    diff_growth(diff, r->left[at]) / growth > 0) gross +=
		diff_growth(diff, r->left[at]);
	SCOPED(mem_release) double *earlier = mem_zeroed(r->wide.count, sizeof(*earlier));
	for (size_t i = 0; i < r->wide.count; i++)
		earlier[i] = diff_growth(diff, r->suspects[r->wide.items[i]].left);
	diff_each_node(at, diff, cause)
	{
		double share = diff_growth(diff, r->left[at]) / gross;
		if (!nodes[at].outermost || !(share > 0))
			continue;
		double part = share * fabs(growth) / diff_width(diff, r->left[at]);
		for (uint32_t above = nodes[at].parent; above; above = nodes[above].parent)
			take_from(r, above, side, part * r->left[at][side]);
		for (uint32_t i = at; i < nodes[at].end; i++)
			take_from(r, i, side, part * r->left[i][side]);
	}
	for (size_t i = 0; i < r->wide.count && !r->leads; i++) {
		struct suspect *suspect = &r->suspects[r->wide.items[i]];
		double taken = fabs(earlier[i] - diff_growth(diff, suspect->left));
		if (taken > suspect->taken)
			diff->functions.items[r->wide.items[i]].follows = cause;
		suspect->taken = MAX(suspect->taken, taken);
	}
	r->suspects[cause].settled = true;
	diff->functions.items[cause].lead = growth;
}

static void start_over(struct ranking *r)
{
	struct diff *diff = r->diff;
	const double *totals = diff->nodes.items[0].total;
	r->least = LEAST_SHARE * diff_amount(diff, totals, DIFF_AFTER);
	noise_judge_functions(diff, r->least);
	for (size_t i = 0; i < diff->nodes.count; i++)
		memcpy(r->left[i], diff->nodes.items[i].total, sizeof(*r->left));
	r->wide.count = 0;
	for (uint32_t i = 1; i < diff->functions.count; i++) {
		struct diff_function *function = &diff->functions.items[i];
		double growth = diff_growth(diff, function->total);
		r->suspects[i] = (struct suspect){ { function->total[0], function->total[1] } };
		function->verdict = DIFF_SAME;
		function->follows = 0;
		if (diff->options.absolute)
			function->margin = hypot(function->margin,
						 diff->total_margin * function->total[DIFF_BEFORE] /
							 totals[DIFF_BEFORE]);
		if (function->kind != TREE_GROUP && fabs(growth) >= r->least)
			vec_push(&r->wide, i);
	}
}

static bool find_causes(struct ranking *r)
{
	struct diff *diff = r->diff;
	start_over(r);
	size_t found = 0;
	for (uint32_t cause; found < MAX_CAUSES && (cause = next_cause(r)); found++) {
		take_out(r, cause);
		struct diff_function *function = &diff->functions.items[cause];
		function->verdict = function->lead > 0 ? DIFF_REGRESSED : DIFF_IMPROVED;
	}
	return found;
}

static void judge_the_rest(struct ranking *r)
{
	struct diff *diff = r->diff;
	vec_each(id, &r->wide) {
		struct diff_function *function = &diff->functions.items[*id];
		const struct suspect *suspect = &r->suspects[*id];
		double whole = diff_growth(diff, function->total);
		if (!suspect->settled && suspect->moved > 0)
			function->verdict = DIFF_MOVED;
		else if (!suspect->settled && function->follows &&
			 diff_growth(diff, suspect->left) / whole < 0.5)
			function->verdict = DIFF_FOLLOWS;
		if (function->verdict != DIFF_FOLLOWS)
			function->follows = 0;
	}
	r->leads = true;
	// The faintest too, or a mere caller of one would come before it.
	size_t found = 0;
	for (int round = 0; round < 2; round++) {
		r->lead_margin = round ? 0 : LEAD_MARGIN;
		for (uint32_t cause; found < MAX_LEADS && (cause = next_cause(r)); found++)
			take_out(r, cause);
	}
}

// The caller under which it changed most, and the widest change under that caller.
static void find_caller(struct diff *diff, uint32_t id, double *by_caller)
{
	struct diff_function *function = &diff->functions.items[id];
	const struct diff_node *nodes = diff->nodes.items;
	double sign = diff_growth(diff, function->total) < 0 ? -1 : 1, most[2] = { 0 };
	diff_each_node(at, diff, id) if (nodes[at].outermost)
		by_caller[nodes[nodes[at].parent].function] += diff_growth(diff, nodes[at].total);
	diff_each_node(at, diff, id)
	{
		uint32_t caller = nodes[nodes[at].parent].function;
		double shared = sign * by_caller[caller],
		       own = sign * diff_growth(diff, nodes[at].total);
		if (!nodes[at].outermost ||
		    (function->node && (shared < most[0] || (shared == most[0] && own <= most[1]))))
			continue;
		most[0] = shared;
		most[1] = own;
		function->node = at;
		function->caller = diff->functions.items[caller].kind < DIFF_PROCESS ? caller : 0;
		function->caller_growth = by_caller[caller];
	}
	diff_each_node(at, diff, id) by_caller[nodes[nodes[at].parent].function] = 0;
}

static int compare_functions(const void *left, const void *right, void *context)
{
	const struct diff *diff = context;
	uint32_t x = *(const uint32_t *)left, y = *(const uint32_t *)right;
	const struct diff_function *a = &diff->functions.items[x], *b = &diff->functions.items[y];
	if (a->verdict != b->verdict)
		return COMPARE(a->verdict, b->verdict);
	double first = a->lead, second = b->lead;
	if (a->verdict != DIFF_SAME) {
		first = fabs(diff_growth(diff, a->total));
		second = fabs(diff_growth(diff, b->total));
	}
	return first != second ? COMPARE(second, first)
			       : strcmp(diff_name(diff, x), diff_name(diff, y));
}

static void put_in_rank(struct ranking *r)
{
	struct diff *diff = r->diff;
	SCOPED(mem_release)
	double *by_caller = mem_zeroed(diff->functions.count, sizeof(*by_caller));
	for (uint32_t i = 1; i < diff->functions.count; i++) {
		struct diff_function *function = &diff->functions.items[i];
		if (function->kind == TREE_GROUP ||
		    function->total[DIFF_BEFORE] + function->total[DIFF_AFTER] <= 0)
			continue;
		if (!r->suspects[i].settled)
			function->lead = growth_left(r, i);
		find_caller(diff, i, by_caller);
		vec_push(&diff->ranked, i);
		diff->verdict = MIN(diff->verdict, function->verdict);
	}
	if (diff->ranked.count)
		qsort_r(diff->ranked.items, diff->ranked.count, sizeof(uint32_t), compare_functions,
			diff);
}

// Returns whether the total moved by more than the machine's speed would.
static bool judge_total(struct diff *diff)
{
	const double *totals = diff->nodes.items[0].total;
	bool measured = noise_judge_total(diff);
	double growth = diff_growth(diff, totals);
	if (fabs(growth) <= diff->total_margin)
		return false;
	double threshold = diff->options.total_threshold;
	if (threshold < 0)
		threshold = measured ? TOTAL_THRESHOLD : BLIND_TOTAL_THRESHOLD;
	if (fabs(growth) > threshold * (diff_width(diff, totals) - fabs(growth)))
		diff->verdict = diff->total_verdict = growth > 0 ? DIFF_REGRESSED : DIFF_IMPROVED;
	return measured || diff->total_verdict != DIFF_SAME;
}

void diff_rank(struct diff *diff)
{
	struct ranking r = { diff, .left = mem_zeroed(diff->nodes.count, sizeof(*r.left)),
			     .suspects = mem_zeroed(diff->functions.count, sizeof(*r.suspects)) };
	struct level level = { 0 };
	bool real = judge_total(diff);
	drift_find(diff, real);
	if (diff->options.absolute)
		diff->drift = 1;
	else if (level_runs(&level, diff))
		drift_find(diff, real);
	if (find_causes(&r) && !diff->options.absolute) {
		drift_refine(diff);
		find_causes(&r);
	}
	judge_the_rest(&r);
	put_in_rank(&r);
	level_finish(&level, diff);
	free(r.left);
	free(r.suspects);
	vec_free(&r.wide);
}
