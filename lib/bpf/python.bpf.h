// Adds the current thread's Python frames to a record.
#pragma once

#include "bpf/draft.bpf.h"

static __always_inline void python_add(void *ctx, struct draft *draft)
{
	(void)ctx;
	(void)draft;
}
