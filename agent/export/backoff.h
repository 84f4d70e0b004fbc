// How long to leave a failing server alone.
#pragma once

#include "base/clock.h"

#define BACKOFF_FIRST (250 * MILLISECOND)
#define BACKOFF_MAX (30 * SECOND)
#define BACKOFF_MAX_RETRY_AFTER HOUR

// The pause after this many failures in a row, from 1. It is at least retry_after, within the
// limit above, and random, so that a fleet does not come back all at once.
int64_t backoff_delay(unsigned failures, int64_t retry_after);
