// To step over a uprobe, a thread runs a copy of the instruction in a page of the kernel's, from
// which no stack can be unwound.
#pragma once

#include "bpf/kernel.bpf.h"

#define LONGEST_INSTRUCTION 15

struct uprobe_task {
	unsigned long vaddr, xol_vaddr; // Of the instruction, and of its copy.
} RELOCATED;

struct task_struct___probed {
	struct uprobe_task *utask;
} RELOCATED;

// Where the thread would be without that.
static __always_inline __u64 stepping_pc(struct task_struct *task, __u64 pc)
{
	struct task_struct___probed *probed = (void *)task;
	if (!bpf_core_field_exists(probed->utask))
		return pc;
	struct uprobe_task *state = BPF_CORE_READ(probed, utask);
	__u64 copy = state ? BPF_CORE_READ(state, xol_vaddr) : 0;
	return copy && pc - copy <= LONGEST_INSTRUCTION ? BPF_CORE_READ(state, vaddr) + (pc - copy)
							: pc;
}
