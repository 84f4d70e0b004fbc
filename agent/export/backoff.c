#include "agent/export/backoff.h"

#include "base/hash.h"
#include "base/mem.h"

static int64_t random_below(int64_t bound)
{
	uint64_t value;
	random_bytes(&value, sizeof(value));
	return (int64_t)(value % (uint64_t)bound);
}

int64_t backoff_delay(unsigned failures, int64_t retry_after)
{
	int64_t ceiling = BACKOFF_FIRST;
	for (unsigned i = 1; i < failures && ceiling < BACKOFF_MAX; i++)
		ceiling = MIN(ceiling * 2, BACKOFF_MAX);
	int64_t own = ceiling / 2 + random_below(ceiling / 2);
	int64_t asked = MIN(retry_after, BACKOFF_MAX_RETRY_AFTER);
	asked += random_below(asked / 4 + 1);
	return MAX(own, asked);
}
