// Reaches the events that a running perf holds. It needs Linux 5.6, and the right to trace perf.
#pragma once

#include <sys/types.h>

#include "base/error.h"

// Lends `visit` a copy of each event's descriptor. It returns 0, or an errno value to stop, which
// *err then reports as a failure to do `task`.
bool perf_events_each(pid_t perf, const char *task, int (*visit)(void *context, int event),
		      void *context, struct error *err);
