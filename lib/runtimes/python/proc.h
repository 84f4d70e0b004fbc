// What the scout reads from /proc. A process that is stuck on a hung mount can block these files,
// so they are read on the opener's threads.
#pragma once

#include "base/buf.h"
#include "runtimes/python/layout.h"
#include "symbols/opener.h"

enum proc_result {
	PROC_READ,
	PROC_NOTHING, // It is gone, a kernel thread, or not ours to see.
	PROC_IN_EXEC, // Ask again soon.
	PROC_BLOCKED,
};

enum proc_result proc_image(struct opener *opener, int32_t pid, struct python_image *out);

// Appends /proc/PID/maps, if the process is `root` or its descendant, or `root` is negative. False
// if that was blocked.
bool proc_maps(struct opener *opener, int32_t pid, int32_t root, struct buf *out);
