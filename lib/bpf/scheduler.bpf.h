// What the scheduler's own state says of a wait: throttling, and who does the waking.
#pragma once

#include "bpf/waits.bpf.h"

#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_WAKING 0x200
#define TASK_NOLOAD 0x400
#define PF_EXITING 0x4
#define IN_INTERRUPT 0xff0100 // Of the preemption count: hard, soft or non-maskable.

struct cfs_rq {
	int throttle_count;
	__u64 throttled_clock_self_time, throttled_clock_pelt_time;
} RELOCATED;

struct sched_entity {
	struct cfs_rq *cfs_rq;
} RELOCATED;

struct thread_info {
	__u64 preempt_count; // Only on arm64.
} RELOCATED;

struct task_struct___scheduled {
	struct thread_info thread_info;
	unsigned __state;
	void *stack;
	struct sched_entity se;
	bool throttled;
	char comm[16];
} RELOCATED;

static __always_inline struct task_struct___scheduled *scheduled(struct task_struct *task)
{
	return (struct task_struct___scheduled *)task;
}

static __always_inline __u32 sleep_flags(unsigned state)
{
	bool busy = (state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE;
	return busy ? WAITS_UNINTERRUPTIBLE : 0;
}

static __always_inline bool kernel_throttles(void)
{
	return bpf_core_field_exists(((struct cfs_rq *)0)->throttle_count);
}

// From Linux 6.18 each task is throttled by itself, on its way out of the kernel. Before, a whole
// queue was, with whatever stood in it or joined it.
static __always_inline bool kernel_throttles_tasks(void)
{
	return bpf_core_field_exists(((struct task_struct___scheduled *)0)->throttled);
}

static __always_inline __u64 throttled_total(const struct cfs_rq *queue)
{
	if (bpf_core_field_exists(queue->throttled_clock_self_time))
		return queue->throttled_clock_self_time;
	return bpf_core_field_exists(queue->throttled_clock_pelt_time)
		       ? queue->throttled_clock_pelt_time
		       : 0;
}

// Call it when the thread is ready to run, and does not.
static __always_inline void note_throttling(struct task_struct *task, struct thread *thread)
{
	if (!kernel_throttles() || (kernel_throttles_tasks() && !scheduled(task)->throttled))
		return;
	const struct cfs_rq *queue = scheduled(task)->se.cfs_rq;
	thread->queue = (__u64)queue;
	thread->throttled_before = throttled_total(queue);
	if (kernel_throttles_tasks() || queue->throttle_count)
		thread->wait.flags |= WAITS_THROTTLED;
}

// How much of `delay`, which ends now, the thread spent throttled.
static __always_inline __u64 throttled_part(struct task_struct *task, const struct thread *thread,
					    __u64 delay)
{
	bool flagged = thread->wait.flags & WAITS_THROTTLED;
	if (!kernel_throttles() || (kernel_throttles_tasks() && !flagged))
		return 0;
	const struct cfs_rq *queue = scheduled(task)->se.cfs_rq;
	__u64 grown = throttled_total(queue) - thread->throttled_before;
	if ((__u64)queue != thread->queue || !grown)
		return flagged ? delay : 0;
	return grown < delay ? grown : delay;
}

// An interrupt borrows whichever task was running, and that one is not the waker.
static __always_inline bool in_interrupt(__attribute__((unused)) void *ctx,
					 struct task_struct *current)
{
#ifdef __TARGET_ARCH_x86
	// Interrupts have a stack of their own, except those that come straight from user mode.
	const struct saved_registers *top = (const void *)bpf_task_pt_regs(current);
	__u64 here = (__u64)ctx, bottom = (__u64)scheduled(current)->stack;
	__s64 system_call = -1;
	if (here < bottom)
		return true;
	barrier_var(here);
	if (here > (__u64)top)
		return true;
	bpf_probe_read_kernel(&system_call, sizeof(system_call), &top->orig_ax);
	return system_call < 0 && !(current->flags & PF_KTHREAD);
#else
	return scheduled(current)->thread_info.preempt_count & IN_INTERRUPT;
#endif
}

static __always_inline void note_waker(void *ctx, struct waits_record *wait)
{
	struct task_struct *current = bpf_get_current_task_btf();
	if (!current->pid || in_interrupt(ctx, current))
		return;
	bpf_probe_read_kernel(wait->waker, sizeof(wait->waker),
			      scheduled(current->group_leader)->comm);
	wait->waker_tid = task_tid(current);
	wait->waker_pid = task_pid(current);
}
