// The weights of a query's samples by group, in all and over time.
//
//	SCOPED(tally_deinit) struct tally tally = { .keys = keys, .steps = steps, .limit = 10 };
//	if (!tally_run(&tally, query, err))
//		return false;
//	for (size_t i = 0; i < tally.listed; i++)
//		... tally_value(&tally, &tally.groups.items[i], 0), tally_weights() ...
#pragma once

#include "tools/collector/views/gist.h"

enum tally_part {
	TALLY_SHOWN, // The samples of the answer's event.
	TALLY_RUNNING, // The same, unless they are waits.
	// Waits, whatever the answer's event.
	TALLY_SLEEP,
	TALLY_UNINTERRUPTIBLE,
	TALLY_RUN_QUEUE,
	TALLY_THROTTLED,
	TALLY_PARTS
};

extern const char *const tally_wait_kinds[TALLY_PARTS]; // NULL for the first two.

struct tally_group {
	int64_t totals[TALLY_PARTS];
	uint32_t values, details; // For tally_value() and tally_detail().
	uint32_t row; // One more than the position of its first, or 0.
	bool timed; // Its rows have amounts for each step.
	int64_t latest;
};

struct tally {
	// Set by the caller. The lists end with NULL, and a list that is NULL is empty.
	const char *const *keys; // The labels whose values make a group. "event" also works.
	bool first_found; // Of those, only the first that a sample has counts.
	const char *const *details; // Labels that are read from each group's latest sample.
	const char *event; // As the parameter of that name, or NULL.
	struct steps steps; // They cover the query's range. With none, there are only totals.
	size_t limit; // How many groups to list.
	bool of_threads; // Groups are ranked by all that they did, waits included.
	// If set, it sees each outline, with its counters, and perhaps twice.
	store_profile_visitor *visit;
	void *context;

	// Set by tally_run().
	struct gist summary;
	VEC(struct tally_group) groups; // The heaviest first. Some may have only other events.
	size_t found; // How many of the first groups have anything to show.
	size_t listed; // The same, up to the limit.

	struct strtab values, detail_values;
	VEC(struct tally_row) rows;
	struct map row_ids;
	VEC(step_change *) everything; // For each event.
	size_t step_bytes;
};

// Sets `steps` and `limit` from the parameters `step` and `limit`, as steps_of_query() does.
bool tally_take_size(struct tally *tally, struct query *query, size_t usual_steps,
		     int64_t usual_limit, struct error *err);

// It sets `keep` and `step` in a copy of the query. Call tally_deinit() even after a failure.
bool tally_run(struct tally *tally, const struct query *query, struct error *err);
void tally_deinit(struct tally *tally);

// The value of one of `keys` or `details`, by its position. "" for none.
const char *tally_value(const struct tally *tally, const struct tally_group *group, size_t key);
const char *tally_detail(const struct tally *tally, const struct tally_group *group, size_t key);

// Both give an amount for each step, which the caller frees. The group must be listed.
NEVER_NULL int64_t *tally_weights(const struct tally *tally, const struct tally_group *group,
				  enum tally_part part);
NEVER_NULL int64_t *tally_rest(const struct tally *tally); // Of all that are not listed.

// The totals that another tally of the same keys has for this one's event: one for each listed
// group, and then one for the rest. The caller frees them.
NEVER_NULL int64_t *tally_totals_in(const struct tally *tally, const struct tally *other);
