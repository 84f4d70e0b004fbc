// A range of time cut into equal steps, and amounts that are added up in them.
#pragma once

#include "base/clock.h"
#include "tools/collector/query.h"

#define STEPS_LATEST (INT64_C(1) << 62) // No sample is later. Sums of such times cannot overflow.
#define STEPS_LONGEST (3650 * DAY)

struct steps {
	int64_t start, step; // The start is a multiple of the step.
	size_t count;
};

// Those that meet [since, until), which must not be empty. The two limits above must hold.
struct steps steps_over(int64_t since, int64_t until, int64_t step);

// Ends a query's range now, unless it has an end.
bool steps_end_range(struct query *query, struct error *err);

// Also cuts it as the parameter `step` says, or else into at most about `usual` round steps.
bool steps_of_query(struct query *query, size_t usual, struct steps *steps, struct error *err);

static inline int64_t steps_time(const struct steps *steps, size_t at)
{
	return steps->start + (int64_t)at * steps->step;
}

// One step's amount less that of the step before, so that a long wait costs no more to add than a
// sample. A row has one more of them than there are steps.
typedef __int128_t step_change;

static inline size_t steps_row_bytes(const struct steps *steps)
{
	return (steps->count + 1) * sizeof(step_change);
}

// Spreads an amount evenly over [start, end), or puts it at the start if that is empty. What lies
// outside the steps goes to the nearest.
void steps_add(const struct steps *steps, step_change *row, int64_t start, int64_t end,
	       int64_t amount);

// Each step's amount, which stops at the ends of its type. The caller frees them.
NEVER_NULL int64_t *steps_amounts(const struct steps *steps, const step_change *row);

// Appends a member that is an array. With a NULL key, only the array.
void steps_write(struct buf *out, const char *key, const int64_t *amounts, size_t count);
