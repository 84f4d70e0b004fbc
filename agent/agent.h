// The agent as a whole: sets its parts up, joins them, and runs the event loop.
#pragma once

#include "agent/config.h"

// Runs until a signal or --duration ends it. Returns the exit status, having logged any failure.
// No other thread may exist yet.
int agent_run(const struct config *config);
