// The read_user() of kernel.bpf.h for a task other than the current one.
//
// Such a read faults pages in, and many addresses are guesses: a register that may be a frame
// pointer, or the memory above a stack of unknown size. So it keeps out of mapped files, whose
// mount may be hung, except for private mappings that have been written to, such as a program's
// data.
#pragma once

#include <asm-generic/errno-base.h>

#define REMOTE_MAX_LOOKUPS 8 // For one read: the mappings that it spans, and tries again.

struct vm_area_struct {
	unsigned long vm_end;
	struct file *vm_file;
	struct anon_vma *anon_vma;
} RELOCATED;

// Of the latest read. Only one program runs at a time, and the stack has no room for this.
static struct {
	__u64 checked, end;
	__u64 unused;
} remote;

static long remote_note(__attribute__((unused)) struct task_struct *task,
			struct vm_area_struct *mapping, __attribute__((unused)) void *context)
{
	if (!mapping->vm_file || mapping->anon_vma)
		remote.checked = mapping->vm_end;
	return 0;
}

static long remote_check(__attribute__((unused)) __u32 index, struct task_struct **task)
{
	__u64 at = remote.checked;
	if (bpf_find_vma(*task, at, remote_note, NULL, 0) != -EBUSY)
		return remote.checked == at || remote.checked >= remote.end;
	// That only tries for the lock on the mappings. A read waits for it.
	bpf_copy_from_user_task(&remote.unused, 1, (const void *)(*task)->mm->start_stack, *task,
				0);
	return 0;
}

static __noinline bool remote_may_read(struct task_struct *task, __u64 address, __u64 size)
{
	remote.checked = address;
	remote.end = address + size;
	bpf_loop(REMOTE_MAX_LOOKUPS, remote_check, &task, 0);
	return remote.checked > address && remote.checked >= remote.end;
}

static __always_inline bool read_user(struct task_struct *task, void *out, __u32 size,
				      __u64 address)
{
	if (remote_may_read(task, address, size))
		return bpf_copy_from_user_task(out, size, (const void *)address, task, 0) == 0;
	bpf_probe_read_kernel(out, size, NULL); // It fails, and so leaves zeros.
	return !size;
}
