#include "fold/calls.h"

bool calls_fold(struct folder *f, unsigned kind, const struct perf_sample *record, int64_t time)
{
	return f && kind && record && time;
}

void calls_hand_over(struct folder *f)
{
	(void)f;
}

void calls_destroy(struct calls *calls)
{
	free(calls);
}
