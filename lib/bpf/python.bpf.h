// Adds a thread's Python frames to a record.
#pragma once

#include "bpf/draft.bpf.h"

// With READS_OTHER_TASKS (see read_user()) the program is a sleepable task iterator, for threads
// that were already waiting. The task is then not the current one, and record_send() goes to the
// iterator's reader. So take every id and address from `task`, and use no per-CPU scratch space.
static __always_inline void python_add(void *ctx, struct task_struct *task, struct draft *draft)
{
	(void)ctx;
	(void)task;
	(void)draft;
}
