// Snapshots keep samples' times to the millisecond, so windows that are cut from them do too.
#pragma once

#include "base/clock.h"

static inline int64_t millisecond_floor(int64_t unix_time)
{
	return unix_time - unix_time % MILLISECOND;
}

static inline int64_t millisecond_ceiling(int64_t unix_time)
{
	return millisecond_floor(unix_time + MILLISECOND - 1);
}
