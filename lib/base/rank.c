#include "base/rank.h"

#include "base/mem.h"

#define BIN_BITS 11

int64_t rank_from_top(const int64_t *values, size_t count, size_t rank)
{
	int64_t low = INT64_MAX, high = INT64_MIN;
	for (size_t i = 0; i < count; i++) {
		low = MIN(low, values[i]);
		high = MAX(high, values[i]);
	}
	// The answer is among those that lie at most `span` below `top`, and has `rank` among them.
	uint64_t top = (uint64_t)high, span = top - (uint64_t)low;
	while (span) {
		int shift = MAX(64 - __builtin_clzll(span) - BIN_BITS, 0);
		size_t bins[1 << BIN_BITS] = { 0 }, bin = 0;
		for (size_t i = 0; i < count; i++) {
			uint64_t below = top - (uint64_t)values[i];
			if (below <= span)
				bins[below >> shift]++;
		}
		while (rank >= bins[bin])
			rank -= bins[bin++];
		top -= (uint64_t)bin << shift;
		span = MIN(span - ((uint64_t)bin << shift), (UINT64_C(1) << shift) - 1);
	}
	return (int64_t)top;
}
