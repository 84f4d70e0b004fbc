// What the parts of the diff share. Arrays of DIFF_SIDES hold weights, not yet divided.
#pragma once

#include "profile/diff.h"
#include "profile/diff/names.h"
#include "profile/diff/paths.h"
#include "profile/tree.h"

#define DIFF_MAX_REPLICAS 32 // Further ones are pooled with these.
#define DIFF_PROCESS 254 // A function's kind. Other groups have TREE_GROUP.

#define each_side(side) for (enum diff_side side = DIFF_BEFORE; (side) < DIFF_SIDES; (side)++)

enum diff_noise { NOISE_SAMPLING, NOISE_SLICES, NOISE_REPLICAS, NOISE_FUNCTIONS };

// A call path of both sides. Once concluded, each node is followed by its subtrees, in order of
// name, and node 0 is the root. Before that, only its first four fields are set.
struct diff_node {
	double self[DIFF_SIDES];
	float variance[DIFF_SIDES]; // Of self, from sampling.
	uint32_t parent, function;

	double total[DIFF_SIDES];
	uint32_t end; // The node after its subtrees.
	uint32_t next; // The next node of its function, or 0.
	uint32_t process; // Its process, numbered from 1; or 0 above those.
	uint32_t first_cell; // Its cells end where those of the next node start.
	uint16_t depth;
	bool outermost; // No caller above it is the same function.
	bool steady; // Its self is part of what the drift is measured by.
};

// What a node's self got from one replica, or in one slice.
struct diff_cell {
	uint32_t node : 25, side : 1;
	uint32_t place : 6; // In a tally.
	float weight;
};

typedef VEC(struct diff_cell) diff_cell_list;

struct diff_function {
	uint32_t name; // In the diff's texts.
	uint8_t kind; // enum frame_kind, DIFF_PROCESS or TREE_GROUP.
	uint8_t verdict, noise;
	uint32_t first; // Its first node.
	uint32_t follows, caller; // Functions, or 0.
	uint32_t node; // Where it changed most.
	double self[DIFF_SIDES], total[DIFF_SIDES];
	double self_variance[DIFF_SIDES];
	// Amounts, which are divided weights.
	double expected; // After, if its own drift were all that changed.
	double margin, caller_growth;
	double lead; // The part of its growth that no other function accounts for.
};

struct diff_input {
	int64_t start, end;
	double samples, weight, cut_weight, unnamed_weight, divisor;
	size_t runs, runs_added; // 0 for a range.
	struct strtab replicas;
	int64_t cuts[DIFF_MAX_SLICES + 1];
	size_t slices;
	double seconds[DIFF_MAX_SLICES]; // How much of each slice of a range has data.
	uint32_t event; // In the diff's texts, once there are samples.
	diff_cell_list by_replica, by_slice; // Until it is concluded.
	struct profile *remarks; // Only its losses, notices and gaps.
};

// Weights by replica and by slice.
struct diff_tally {
	union {
		struct {
			double replicas[DIFF_MAX_REPLICAS], slices[DIFF_MAX_SLICES];
		};
		double places[DIFF_MAX_REPLICAS + DIFF_MAX_SLICES];
	};
};

// How slow the machine was for each run, as a logarithm. All zeros unless the runs are levelled.
struct diff_speeds {
	double gap; // The after side's mean, less the before side's.
	double variances[DIFF_SIDES], freedom; // Within the sides.
};

struct diff {
	struct diff_options options;
	struct diff_input inputs[DIFF_SIDES];
	struct diff_names names;
	struct strtab texts;
	uint32_t event, unit; // In texts.
	bool cpu_time;
	VEC(struct diff_function) functions; // 0 is the root's.
	VEC(struct diff_node) nodes;
	struct map function_ids; // By name and kind.
	struct map spellings; // The hash of a name as it came, to its function.
	struct map children; // A node and a function, to the node.
	VEC(struct diff_paths) paths; // For each diff_run's code.
	struct adding *open; // The slice that such runs are being added to, or NULL.
	VEC(char *) notices;

	// Set by diff_conclude().
	diff_cell_list cells; // In order of their nodes.
	uint32_t processes;
	enum diff_verdict verdict, total_verdict;
	double total_margin; // An amount.
	// How far the machine's speed may differ between the sides, going by the totals of the runs
	// of each: the variance of a fraction, or infinity.
	double speed_variance;
	double drift; // A factor: 1 is none.
	double scatter; // How far functions stray from the drift beyond sampling, as a fraction.
	double scatter_freedom;
	struct diff_speeds speeds;
	VEC(uint32_t) ranked; // Functions.
};

static inline const char *diff_name(const struct diff *diff, uint32_t function)
{
	return strtab_text(&diff->texts, diff->functions.items[function].name);
}

static inline uint32_t diff_text(struct diff *diff, const char *text)
{
	return strtab_add(&diff->texts, text, strlen(text));
}

static inline double diff_amount(const struct diff *diff, const double *weights,
				 enum diff_side side)
{
	return weights[side] / diff->inputs[side].divisor;
}

// What the after side would have if the drift were all that changed.
static inline double diff_expected(const struct diff *diff, const double *weights)
{
	return diff_amount(diff, weights, DIFF_BEFORE) * diff->drift;
}

static inline double diff_growth(const struct diff *diff, const double *weights)
{
	return diff_amount(diff, weights, DIFF_AFTER) - diff_expected(diff, weights);
}

// Once concluded. A function may have a drift of its own: see level.h.
static inline double diff_function_growth(const struct diff *diff,
					  const struct diff_function *function)
{
	return diff_amount(diff, function->total, DIFF_AFTER) - function->expected;
}

// The wider of its two sides.
static inline double diff_width(const struct diff *diff, const double *weights)
{
	return MAX(diff_expected(diff, weights), diff_amount(diff, weights, DIFF_AFTER));
}

static inline size_t diff_replicas(const struct diff_input *input)
{
	return input->runs > 1 ? input->runs : input->replicas.entries.count;
}

// A function's nodes, of which the `outermost` ones count each of its samples once.
// NOLINTBEGIN(bugprone-macro-parentheses): a declarator cannot be parenthesised.
#define diff_each_node(at, diff, function)                              \
	for (uint32_t at = (diff)->functions.items[function].first; at; \
	     at = (diff)->nodes.items[at].next)
// NOLINTEND(bugprone-macro-parentheses)

void diff_notice(struct diff *diff, const char *fmt, ...) PRINTF(2, 3);

// Each finds or adds it.
uint32_t diff_function(struct diff *diff, const char *name, uint8_t kind);
uint32_t diff_child(struct diff *diff, uint32_t parent, uint32_t function);

// Leaves one cell for each node and place among those from `first` on.
void diff_pack_cells(const struct diff *diff, diff_cell_list *cells, size_t first);
void diff_end_adding(struct diff *diff); // Frees what only that needs.

// The steps of diff_conclude().
void diff_arrange(struct diff *diff);
void diff_rank(struct diff *diff);

// Sets the totals of nodes and functions from the nodes' selves, in place of any earlier ones.
void diff_add_up(struct diff *diff);
