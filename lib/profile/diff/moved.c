#include "profile/diff/moved.h"

#include <math.h>

#define ABSENT 0.25 // Of the other side.
#define LEAST_SAMPLES 5 // For a call's absence to be more than chance.

struct call {
	uint32_t function;
	double weights[DIFF_SIDES];
};

struct calls {
	VEC(struct call) list;
	struct map places;
};

static void calls_deinit(struct calls *calls)
{
	vec_free(&calls->list);
	map_deinit(&calls->places);
}

static void add_call(struct calls *calls, uint32_t function, const double *weights)
{
	size_t place = map_get(&calls->places, function);
	if (!place || place > calls->list.count) {
		vec_push(&calls->list, (struct call){ function });
		place = calls->list.count;
		map_put(&calls->places, function, place);
	}
	struct call *call = &calls->list.items[place - 1];
	each_side(side) call->weights[side] += weights[side];
}

static double width_on(const struct diff *diff, const double *weights, enum diff_side side)
{
	return side == DIFF_BEFORE ? diff_expected(diff, weights)
				   : diff_amount(diff, weights, DIFF_AFTER);
}

static bool only_on(const struct diff *diff, const double *weights, enum diff_side side)
{
	return width_on(diff, weights, !side) < ABSENT * width_on(diff, weights, side);
}

// What a caller has on this side and not on the other, in itself and in whole calls.
static double surplus_on(const struct diff *diff, uint32_t caller, enum diff_side side)
{
	const struct diff_node *nodes = diff->nodes.items;
	const struct diff_input *input = &diff->inputs[side];
	SCOPED(calls_deinit) struct calls callees = { 0 };
	diff_each_node(at, diff, caller) for (uint32_t child = at + 1; child < nodes[at].end;
					      child = nodes[child].end)
		add_call(&callees, nodes[child].function, nodes[child].total);
	const double *self = diff->functions.items[caller].self;
	double surplus = MAX(width_on(diff, self, side) - width_on(diff, self, !side), 0);
	vec_each(callee, &callees.list)
		if (only_on(diff, callee->weights, side) &&
		    callee->weights[side] / input->weight * input->samples >= LEAST_SAMPLES)
			surplus += fabs(diff_growth(diff, callee->weights));
	return surplus;
}

bool moved_explains(const struct diff *diff, uint32_t function)
{
	const struct diff_node *nodes = diff->nodes.items;
	double growth = diff_growth(diff, diff->functions.items[function].total), moved = 0;
	enum diff_side side = growth > 0 ? DIFF_AFTER : DIFF_BEFORE;
	SCOPED(calls_deinit) struct calls callers = { 0 };
	diff_each_node(at, diff, function)
	{
		// The nearest caller that both sides have.
		uint32_t above = nodes[at].parent;
		while (above &&
		       only_on(diff, diff->functions.items[nodes[above].function].total, side))
			above = nodes[above].parent;
		if (above && nodes[at].outermost)
			add_call(&callers, nodes[above].function, nodes[at].total);
	}
	vec_each(caller, &callers.list) {
		double own = fabs(diff_growth(diff, caller->weights));
		// A caller with a hundredth of it cannot matter, and there may be thousands.
		if (own < fabs(growth) / 100 || !only_on(diff, caller->weights, side))
			continue;
		double surplus = surplus_on(diff, caller->function, !side);
		moved += MIN(own, surplus);
	}
	return moved > fabs(growth) / 2;
}
