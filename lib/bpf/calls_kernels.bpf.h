// Remembers the names that processes give to the handles of their GPU kernels.
#pragma once

#include "bpf/calls_maps.h"
#include "bpf/draft.bpf.h"

#define MAX_HANDLES 65536
#define MAX_COPIED_NAMES 2048

struct handle {
	__u64 value;
	__u64 image; // Tells a process from a later one with its pid.
};

// All zeros for a call that launches nothing.
struct kernel {
	__u64 stub;
	__u64 text; // The name's address in the process, or 0.
	__u64 copy; // Its key in kernel_texts, or 0.
};

struct kernel_text {
	char bytes[CALLS_KERNEL_BYTES];
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, MAX_HANDLES);
	__type(key, struct handle);
	__type(value, struct kernel);
} kernel_handles SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, MAX_COPIED_NAMES);
	__type(key, __u64);
	__type(value, struct kernel_text);
} kernel_texts SEC(".maps");

static const struct kernel_text no_text;
static __u64 last_copy;

static __always_inline struct handle handle_in(struct task_struct *task, __u64 value)
{
	return (struct handle){ value, task->mm->start_stack ^ (__u64)task->tgid << 40 };
}

// A handle that nobody has named may be the address of the kernel's stub.
static __always_inline struct kernel kernel_find(struct task_struct *task, __u64 value)
{
	struct handle handle = handle_in(task, value);
	const struct kernel *known = bpf_map_lookup_elem(&kernel_handles, &handle);
	return known ? *known : (struct kernel){ value };
}

static __always_inline __u64 copy_name(__u64 address)
{
	__u64 key = __sync_fetch_and_add(&last_copy, 1) + 1;
	bpf_map_update_elem(&kernel_texts, &key, &no_text, BPF_ANY);
	struct kernel_text *text = bpf_map_lookup_elem(&kernel_texts, &key);
	if (text)
		bpf_probe_read_user_str(text->bytes, sizeof(text->bytes), (const void *)address);
	return key;
}

// For ROLE_REGISTERS as the call begins, and for the others once it has succeeded. A registered
// name is not read yet, since a large program registers far more kernels than it launches.
static __always_inline void kernel_learn(struct task_struct *task, __u8 role, __u64 value,
					 __u64 source)
{
	struct kernel kernel = { 0 };
	if (role == ROLE_REGISTERS)
		kernel = (struct kernel){ value, source };
	else if (!read_user(task, &value, sizeof(value), value))
		return;
	else if (role == ROLE_LOOKS_UP)
		kernel.copy = copy_name(source);
	else
		kernel = kernel_find(task, source);
	struct handle handle = handle_in(task, value);
	bpf_map_update_elem(&kernel_handles, &handle, &kernel, BPF_ANY);
}

static __always_inline void kernel_add_name(struct draft *draft, const struct kernel *kernel)
{
	__u64 start = section_begin(draft, CALLS_KERNEL_NAME), key = kernel->copy;
	const struct kernel_text *copy = bpf_map_lookup_elem(&kernel_texts, &key);
	long size = copy ? bpf_probe_read_kernel_str(draft_end(draft), CALLS_KERNEL_BYTES, copy)
			 : bpf_probe_read_user_str(draft_end(draft), CALLS_KERNEL_BYTES,
						   (const void *)kernel->text);
	if (size <= 1) {
		draft->size = start;
		return;
	}
	draft->size += size;
	section_end(draft, start);
}
