// Finds the live part of a task's stack, and copies it.
#pragma once

#include "bpf/draft.bpf.h"
#include "bpf/registers.bpf.h"

#define STACK_PAGE 4096
#define STACK_MAX_DEPTH (16 << 20) // An end that is further off is some other stack's.
#define GO_ABOVE_SYSTEM_STACK 1024 // With cgo, the C library's frames lie beyond Go's own bound.

struct extent {
	__u64 bytes;
	bool exact; // It is all stack. A page that cannot be read is then only one never touched.
	bool goroutine; // Frame pointers lead on from the end of the copy.
};

// The start of Go's runtime.g, which a register points at from Go 1.17 on.
struct goroutine {
	__u64 stack_low, stack_high, guards[2], panic, defer;
	__u64 machine; // Its first word is the g of the thread's own stack.
	__u64 saved_sp, saved_pc, self;
};

static __always_inline bool ends_at(__u64 sp, __u64 end, struct extent *out)
{
	out->bytes = end - sp;
	return end - sp <= STACK_MAX_DEPTH;
}

static __always_inline bool go_extent(struct task_struct *task, const struct registers *registers,
				      struct extent *out)
{
	struct goroutine g;
	__u64 at = registers->goroutine, sp = registers->sp, system = 0;
	if (at < STACK_PAGE || at % 8 || !read_user(task, &g, sizeof(g), at) || g.self != at ||
	    sp < g.stack_low || sp >= g.stack_high)
		return false;
	read_user(task, &system, sizeof(system), g.machine);
	if (system == at)
		return ends_at(sp, g.stack_high + GO_ABOVE_SYSTEM_STACK, out);
	// The innermost function may not have made its frame record, so its frame is unwound.
	out->goroutine = true;
	bool has_record = registers->fp >= sp && registers->fp < g.stack_high;
	return ends_at(sp, has_record ? registers->fp + 16 : g.stack_high, out);
}

// The kernel knows where the first thread's stack began. The C libraries put every other thread's
// control block just above its stack.
static __always_inline struct extent stack_extent(struct task_struct *task,
						  const struct registers *registers)
{
	struct extent extent = { .exact = true };
	__u64 sp = registers->sp;
	if (ends_at(sp, task->mm->start_stack + 8, &extent) ||
	    go_extent(task, registers, &extent) ||
	    (task->pid != task->tgid && ends_at(sp, task_thread_pointer(task), &extent)))
		return extent;
	return (struct extent){ settings.stack_bytes };
}

struct stack_copy {
	struct task_struct *task;
	struct draft *draft;
	__u64 at, end;
	bool exact;
};

static long copy_page(__attribute__((unused)) __u32 index, struct stack_copy *copy)
{
	__u64 size = STACK_PAGE - copy->at % STACK_PAGE, left = copy->end - copy->at;
	size = size < left ? size : left;
	barrier_var(size);
	if (!size || size > STACK_PAGE ||
	    (!read_user(copy->task, draft_end(copy->draft), size, copy->at) && !copy->exact))
		return 1;
	copy->draft->size += size;
	copy->at += size;
	return 0;
}

// It takes what room is left, so it comes last.
static __always_inline void stack_add(struct task_struct *task, struct draft *draft, __u64 sp,
				      struct extent extent)
{
	if (draft_room(draft) <= sizeof(struct assist_section))
		return;
	__u64 start = section_begin(draft, ASSIST_STACK), room = draft_room(draft);
	__u64 size = extent.bytes < ASSIST_MAX_STACK ? extent.bytes : ASSIST_MAX_STACK;
	struct stack_copy copy = { task, draft, sp, sp + (size < room ? size : room),
				   extent.exact };
	bpf_loop(ASSIST_MAX_STACK / STACK_PAGE + 1, copy_page, &copy, 0);
	draft->size &= ~7ULL;
	section_end(draft, start);
}
