// The user's registers of a task, in the order that records have them.
#pragma once

#include "bpf/kernel.bpf.h"
#include "perfdata/assist_format.h"

#ifdef __TARGET_ARCH_x86

#define REGISTER_MASK ASSIST_X86_REGISTERS
#define USER_CODE_SEGMENT 0x33

struct registers {
	__u64 ax, bx, cx, dx, si, di, fp, sp, pc, r8, r9, r10, r11, r12, r13, goroutine, r15;
};

// The kernel's struct pt_regs, which ptrace has made part of its ABI.
struct saved_registers {
	__u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip;
	__u16 cs;
	__u64 flags, sp;
};

// False for 32-bit code. It borrows the bytes after *out, since BPF's own stack is too small.
static __always_inline bool registers_read(struct task_struct *task, struct registers *out)
{
	struct saved_registers *in = (void *)(out + 1);
	bpf_probe_read_kernel(in, sizeof(*in), (const void *)bpf_task_pt_regs(task));
	out->ax = in->ax;
	out->bx = in->bx;
	out->cx = in->cx;
	out->dx = in->dx;
	out->si = in->si;
	out->di = in->di;
	out->fp = in->bp;
	out->sp = in->sp;
	out->pc = in->ip;
	out->r8 = in->r8;
	out->r9 = in->r9;
	out->r10 = in->r10;
	out->r11 = in->r11;
	out->r12 = in->r12;
	out->r13 = in->r13;
	out->goroutine = in->r14;
	out->r15 = in->r15;
	return in->cs == USER_CODE_SEGMENT;
}

#else

#define REGISTER_MASK ASSIST_ARM64_REGISTERS
#define PSR_MODE32_BIT 0x10

// The start of the kernel's struct pt_regs, after which comes the processor's state.
struct registers {
	__u64 low[28], goroutine, fp, lr, sp, pc;
};

static __always_inline bool registers_read(struct task_struct *task, struct registers *out)
{
	const struct registers *in = (const void *)bpf_task_pt_regs(task);
	__u64 state;
	bpf_probe_read_kernel(out, sizeof(*out), in);
	bpf_probe_read_kernel(&state, sizeof(state), in + 1);
	return !(state & PSR_MODE32_BIT);
}

#endif
