// What is kept about each thread whose waits are watched.
#pragma once

#include "bpf/capture.bpf.h"
#include "bpf/waits_format.h"
#include "bpf/waits_shared.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL"; // The kernel lends its readers only to such.

struct thread {
	__u64 random;
	__u64 draw; // For this wait, from 0 to the period. A part of it that is shorter is left
		    // out.
	__u64 follow_paid; // When its followed waits will have been paid for.
	__u64 announced; // The start of the last wait that had a WAITS_BEGIN.
	struct waits_record wait; // `began` is 0 while the thread runs.
	__u64 owed; // The start of a wait that was chosen and is not yet written, or 0.
	__u64 queue, throttled_before; // The cgroup's run queue, and its total then.
	__u32 round; // Of the sweep that announced it; see struct waits_order.
	__u32 lane;
};

// To have an entry here is to be watched. The scheduler's hooks never add one, because allocating
// memory under its locks can deadlock.
struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct thread);
} threads SEC(".maps");

struct bpf_iter_meta {
	struct seq_file *seq;
} RELOCATED;

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
} RELOCATED;

struct task_struct___running {
	int on_cpu;
} RELOCATED;

static __always_inline bool is_running(struct task_struct *task)
{
	return BPF_CORE_READ_BITFIELD_PROBED((struct task_struct___running *)task, on_cpu);
}

// Returns the copy in the draft.
static __always_inline struct waits_record *add_wait(struct draft *draft, struct task_struct *task,
						     const struct waits_record *wait)
{
	__u64 start = section_begin(draft, WAITS_SECTION);
	struct waits_record *copy = draft_end(draft);
	*copy = *wait;
	copy->pid = task_pid(task);
	copy->tid = task_tid(task);
	draft->size += sizeof(*copy);
	section_end(draft, start);
	return copy;
}
