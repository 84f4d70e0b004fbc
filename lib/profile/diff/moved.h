// Tells time that only changed its name, as when a build without debug information inlines a
// function that the other calls, or when a function is renamed.
#pragma once

#include "profile/diff/state.h"

// Whether most of a function's growth, or fall, is under callers that had next to none of it on the
// other side, and that there had as much in themselves or in callees that they lack on this one.
bool moved_explains(const struct diff *diff, uint32_t function);
