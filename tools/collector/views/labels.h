// The labels that a query's samples have. A label's values are the groups of a tally by it.
#pragma once

#include "tools/collector/views/gist.h"

struct label_names {
	VEC(const char *) list; // In alphabetical order.
	struct gist summary; // It has the events.
	struct strtab texts;
};

// `names` must be all zeros. Call label_names_deinit() even after a failure.
bool label_names_find(struct label_names *names, const struct query *query, struct error *err);
void label_names_deinit(struct label_names *names);
