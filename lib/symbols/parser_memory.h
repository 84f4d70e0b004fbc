// The confined parser's view of its own memory. There is one to a process.
#pragma once

#include <stddef.h>

#include "base/error.h"

// Opens what it needs of /proc, so it comes before the sandbox. From here on, a call that runs long
// has its mapped pages dropped as it goes. *data_size is the writable memory mapped so far.
bool parser_memory_start(size_t budget, size_t *data_size, struct error *err);

// Drops mapped pages if the budget calls for it. False if the heap alone leaves them too little.
bool parser_memory_fit(void);
