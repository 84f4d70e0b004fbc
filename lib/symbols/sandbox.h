// Takes away from this process, for good, all that parsing a file does not need.
#pragma once

#include <stddef.h>

#include "base/error.h"

// Afterwards it can read, map and duplicate the descriptors that it has or is sent, talk on
// `socket`, write to standard error, and hold `data_limit` bytes of writable memory. Other system
// calls fail with EPERM. The process must have one thread.
bool sandbox_enter(int socket, size_t data_limit, struct error *err);
