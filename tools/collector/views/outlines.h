// What the views that read no stacks have in common.
#pragma once

#include "base/clock.h"
#include "tools/collector/query.h"

#define OUTLINES_ANY_STEP DAY // As a query's step, where times do not matter.

// As query_scan_outlines(), but also right for waits that are selected or grouped by their waker,
// which only the last piece of a wait has.
bool outlines_scan(const struct query *query, store_profile_visitor *visit, void *context,
		   struct error *err);

// Adds a term to a selector that lacks its braces so far.
void outlines_add_term(struct buf *selector, const char *key, const char *value);
// Appends those terms as the member `select`.
void outlines_write_select(struct buf *out, struct buf *selector);
