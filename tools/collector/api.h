// What the collector and `perfsnap query` agree on.
#pragma once

#include "profile/output.h"

// A format that shows only totals lets a query add samples up as it goes, in far less memory.
static inline bool api_format_needs_times(const struct output_format *format)
{
	static const char *const totals_only[] = { "folded", "top", "pprof", "svg" };
	for (size_t i = 0; i < ARRAY_SIZE(totals_only); i++)
		if (strcmp(format->name, totals_only[i]) == 0)
			return false;
	return true;
}
