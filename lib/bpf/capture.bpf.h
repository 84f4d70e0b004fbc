// Adds a task's stacks to a record: the kernel's, the user's, and an interpreter's.
#pragma once

#include "bpf/python.bpf.h"
#include "bpf/stack.bpf.h"
#include "bpf/stepping.bpf.h"

#define CHAIN_KERNEL ((__u64)-128) // PERF_CONTEXT_KERNEL and PERF_CONTEXT_USER.
#define CHAIN_USER ((__u64)-512)
#define MAX_KERNEL_FRAMES 127
#define MAX_USER_FRAMES 256 // With these, a stack of ASSIST_MAX_STACK still fits.
#define MAX_GO_FRAMES 2048

struct frame_walk {
	struct task_struct *task;
	struct draft *draft;
	__u64 record;
};

static long follow_record(__attribute__((unused)) __u32 index, struct frame_walk *walk)
{
	__u64 at = walk->record, record[2]; // The caller's record, and the return address.
	if (at < STACK_PAGE || at % 8 || !read_user(walk->task, record, sizeof(record), at) ||
	    !record[1] || record[1] >= CHAIN_USER - STACK_PAGE)
		return 1;
	draft_add_word(walk->draft, record[1]);
	walk->record = record[0];
	return record[0] == at;
}

static __always_inline void add_kernel_chain(__attribute__((unused)) void *ctx,
					     __attribute__((unused)) struct task_struct *task,
					     struct draft *draft, __u32 skip)
{
	draft_add_word(draft, CHAIN_KERNEL);
#ifdef READS_OTHER_TASKS
	long size = bpf_get_task_stack(task, draft_end(draft), MAX_KERNEL_FRAMES * 8, skip);
#else
	long size = bpf_get_stack(ctx, draft_end(draft), MAX_KERNEL_FRAMES * 8, skip);
#endif
	draft->size += size > 0 ? size : -8;
}

// Only a walk by frame pointers can go on beyond the copy, or from one stack to another.
static __always_inline void add_user_chain(struct task_struct *task, struct draft *draft,
					   const struct registers *registers, __u32 limit)
{
	draft_add_word(draft, CHAIN_USER);
	draft_add_word(draft, registers->pc);
	struct frame_walk walk = { task, draft, registers->fp };
	bpf_loop(limit, follow_record, &walk, 0);
}

// Call it last, with at most 512 bytes in the draft. `skip` innermost kernel frames are left out.
// False for a 32-bit task, which gets only its kernel stack.
static __always_inline bool capture_stacks(void *ctx, struct task_struct *task, struct draft *draft,
					   __u32 skip)
{
	bool has_user = task->mm && !(task->flags & (PF_KTHREAD | PF_IO_WORKER));
	__u64 start = section_begin(draft, ASSIST_REGISTERS);
	draft_add_word(draft, REGISTER_MASK);
	struct registers *registers = draft_end(draft);
	bool usable = has_user && registers_read(task, registers);
	struct extent extent = { 0 };
	if (usable) {
		registers->pc = stepping_pc(task, registers->pc);
		draft->size += sizeof(*registers);
		section_end(draft, start);
		extent = stack_extent(task, registers);
	} else {
		draft->size = start;
	}

	start = section_begin(draft, ASSIST_CHAIN);
	add_kernel_chain(ctx, task, draft, skip);
	if (usable)
		add_user_chain(task, draft, registers,
			       extent.goroutine ? MAX_GO_FRAMES : MAX_USER_FRAMES);
	section_end(draft, start);
	if (!usable)
		return !has_user;
	python_add(ctx, task, draft);
	stack_add(task, draft, registers->sp, extent);
	return true;
}
