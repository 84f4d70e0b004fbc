// Tells a person at a terminal what a long command is doing, on one line of standard error. Quick
// commands, pipes and log files get nothing.
#pragma once

#include "base/error.h"

// Names the work in hand, in place of the last.
void progress_show(const char *fmt, ...) PRINTF(1, 2);

// Takes the line away. Call it before writing to standard output, and before the command ends.
void progress_hide(void);
