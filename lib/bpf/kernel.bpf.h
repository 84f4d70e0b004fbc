// The kernel's structures, as far as the programs use them. libbpf finds each field's real offset
// in the running kernel's BTF. A file that needs more declares a "struct NAME___flavour" of its
// own.
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "bpf/settings.h"

#define RELOCATED __attribute__((preserve_access_index))

#define PF_IO_WORKER 0x10
#define PF_KTHREAD 0x200000
#define MAX_PID_LEVEL 8 // Of nested PID namespaces, down to the recorder's.

const volatile struct settings settings SEC(SETTINGS_SECTION);

struct mm_struct {
	unsigned long start_stack;
} RELOCATED;

struct thread_struct {
#ifdef __TARGET_ARCH_x86
	unsigned long fsbase;
#else
	struct {
		unsigned long tp_value;
	} RELOCATED uw;
#endif
} RELOCATED;

struct ns_common {
	unsigned inum;
} RELOCATED;

struct pid_namespace {
	struct ns_common ns;
} RELOCATED;

struct upid {
	int nr;
	struct pid_namespace *ns;
} RELOCATED;

struct pid {
	unsigned level;
	struct upid numbers[1];
} RELOCATED;

struct task_struct {
	unsigned flags;
	int pid, tgid;
	struct mm_struct *mm;
	struct task_struct *group_leader;
	struct pid *thread_pid;
	struct thread_struct thread;
} RELOCATED;

static __always_inline __u32 pid_in_namespace(struct pid *pid)
{
	unsigned level = BPF_CORE_READ(pid, level);
	for (unsigned i = 1; i <= MAX_PID_LEVEL && i <= level; i++) {
		struct upid *upid = (void *)pid->numbers + i * bpf_core_type_size(struct upid);
		if (BPF_CORE_READ(upid, ns, ns.inum) == settings.pid_namespace)
			return BPF_CORE_READ(upid, nr);
	}
	return 0;
}

// These give ids as the recorder and perf know them: 0 for a task outside their PID namespace.
static __always_inline __u32 task_pid(struct task_struct *task)
{
	return settings.pid_namespace ? pid_in_namespace(task->group_leader->thread_pid)
				      : task->tgid;
}

static __always_inline __u32 task_tid(struct task_struct *task)
{
	return settings.pid_namespace ? pid_in_namespace(task->thread_pid) : task->pid;
}

// What pthread_self() gives on x86-64. On arm64 that lies a little below it.
static __always_inline __u64 task_thread_pointer(struct task_struct *task)
{
#ifdef __TARGET_ARCH_x86
	return task->thread.fsbase;
#else
	return task->thread.uw.tp_value;
#endif
}

// A failed read leaves zeros. The task must be the current one, except in an object of sleepable
// programs that defines READS_OTHER_TASKS. A global function cannot be passed one.
#ifdef READS_OTHER_TASKS
#include "bpf/remote.bpf.h"
#else
static __always_inline bool read_user(__attribute__((unused)) struct task_struct *task, void *out,
				      __u32 size, __u64 address)
{
	return bpf_probe_read_user(out, size, (const void *)address) == 0;
}
#endif
