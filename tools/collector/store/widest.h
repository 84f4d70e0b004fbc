// Finds the widest part of a query's call tree without building the rest. A fleet's tree has
// millions of nodes, of which a flame graph can show few.
#pragma once

#include "tools/collector/store/reading.h"
#include "tools/collector/store/sums.h"

// Adds one event's samples to `profile`, from sums that are closed.
bool widest_write(const struct sums *sums, uint32_t event, const struct store_reading *reading,
		  struct profile *profile, struct error *err);
