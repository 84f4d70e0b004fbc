#include <string.h>

#include "base/mem.h"
#include "symbols/cfi_x86_decode.h"

#define MATCHES(code, address, text) matches(code, address, text, sizeof(text) - 1)

#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define SIGRETURN "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05" // mov $15, %rax; syscall
#define START_CONTEXT "\x48\x89\xdc\x48\x8b\x3c\x24" // mov %rbx, %rsp; mov (%rsp), %rdi

static bool matches(const struct code *code, uint64_t address, const char *text, size_t size)
{
	const uint8_t *bytes = code_at(code, address, size);
	return bytes && !memcmp(bytes, text, size);
}

static bool is_call(const struct code *code, const struct x86_instruction *in)
{
	// The target may be in another segment, as in a file that BOLT has rewritten.
	if (in->opcode == 0xe8)
		return (uint64_t)llabs(in->immediate) <
		       MAX(MAX(code->size, code->whole_size), 64 * MIB);
	return in->opcode == 0xff && in->group == 2;
}

static bool follows_call(const struct code *code, uint64_t address)
{
	for (unsigned length = 2; length <= 7; length++) {
		const uint8_t *first = code_at(code, address - length, 1);
		struct x86_instruction in;
		if (first && (*first == 0xe8 || *first == 0xff) &&
		    x86_decode(code, address - length, &in) && in.length == length &&
		    is_call(code, &in))
			return true;
	}
	return false;
}

static bool decodes_up_to(const struct code *code, uint64_t from, uint64_t address)
{
	for (struct x86_instruction in; from < address;)
		from += x86_decode(code, from, &in) ? in.length : 1;
	return from == address;
}

// Decoding that starts in the middle of an instruction soon falls into step.
static bool starts_instruction(const struct code *code, uint64_t address)
{
	return decodes_up_to(code, address - 64, address) &&
	       decodes_up_to(code, address - 37, address);
}

static bool in_sigreturn(const struct code *code, uint64_t address)
{
	return MATCHES(code, address, SIGRETURN) || MATCHES(code, address - 7, SIGRETURN) ||
	       MATCHES(code, address - 9, SIGRETURN);
}

// glibc's clone() and clone3(): syscall; test %rax, %rax; jl error; jz thread_start
static bool follows_clone(const struct code *code, uint64_t address)
{
	for (unsigned back = 2; back <= 7; back++) {
		uint64_t call = address - back;
		if (MATCHES(code, call, "\x0f\x05\x48\x85\xc0\x7c") &&
		    MATCHES(code, call + 7, "\x74"))
			return MATCHES(code, call - 5, "\xb8\x38\x00\x00\x00") ||
			       MATCHES(code, call - 5, "\xb8\xb3\x01\x00\x00");
	}
	return false;
}

static unsigned flags(const struct code *code, uint64_t address)
{
	uint64_t next = address + 1;
	bool before_root =
		MATCHES(code, next, START_CONTEXT) || MATCHES(code, next, ENDBR64 START_CONTEXT);
	return (follows_call(code, next) ? CFI_ENDS_CALL : 0) |
	       (MATCHES(code, next, SIGRETURN) ? CFI_BEFORE_SIGRETURN : 0) |
	       (before_root ? CFI_BEFORE_ROOT : 0) |
	       (follows_clone(code, address) ? CFI_AFTER_CLONE : 0);
}

static bool may_start_function(const struct code *code, uint64_t address)
{
	struct x86_instruction in;
	return address % 16 == 0 || !x86_decode(code, address, &in) || in.opcode == 0x90 ||
	       in.opcode == 0x11e || in.opcode == 0x11f || (in.opcode & ~7U) == 0x50;
}

static void push(struct trace *trace, unsigned source)
{
	trace_store(trace, source, CFI_X86_SP, -8);
	trace_add(trace, CFI_X86_SP, CFI_X86_SP, -8);
}

static void pop(struct trace *trace, unsigned target)
{
	trace_load(trace, target, CFI_X86_SP, 0);
	if (target != CFI_X86_SP)
		trace_add(trace, CFI_X86_SP, CFI_X86_SP, 8);
}

static bool apply_stack_operation(struct trace *trace, const struct x86_instruction *in)
{
	unsigned op = in->opcode;
	if ((op & ~7U) == 0x50) {
		push(trace, in->reg);
	} else if ((op & ~7U) == 0x58) {
		pop(trace, in->reg);
	} else if (op == 0x68 || op == 0x6a || op == 0x9c || (op == 0xff && in->group == 6)) {
		push(trace, TRACE_RETURN); // Which is unknown until the end.
	} else if (op == 0x8f || op == 0x9d) {
		trace_add(trace, CFI_X86_SP, CFI_X86_SP, 8);
	} else if (op == 0xc9) {
		trace_add(trace, CFI_X86_SP, CFI_X86_FP, 0);
		pop(trace, CFI_X86_FP);
	} else {
		return false;
	}
	return true;
}

// mov, lea, and the addition of a constant, on 64 bits.
static bool apply_move(struct trace *trace, const struct x86_instruction *in)
{
	unsigned op = in->opcode;
	if (!in->wide || in->base == X86_NO_BASE)
		return false;
	bool on_stack = !in->direct && (in->base == CFI_X86_SP || in->base == CFI_X86_FP);
	if (op == 0x8d || (op == 0x8b && in->direct))
		trace_add(trace, in->reg, in->base, in->displacement);
	else if (op == 0x89 && in->direct)
		trace_add(trace, in->base, in->reg, 0);
	else if (op == 0x8b)
		trace_load(trace, in->reg, in->base, in->displacement);
	else if (op == 0x89 && on_stack && (CFI_X86_CALLEE_SAVED >> in->reg & 1))
		trace_store(trace, in->reg, in->base, in->displacement);
	else if ((op == 0x81 || op == 0x83) && in->direct && (in->group == 0 || in->group == 5))
		trace_add(trace, in->base, in->base, in->group ? -in->immediate : in->immediate);
	else
		return false;
	return true;
}

// Only the instructions that could plausibly change a stack or frame pointer. Any other register
// that matters is restored before the return.
static void forget_result(struct trace *trace, const struct x86_instruction *in)
{
	unsigned op = in->opcode, arithmetic = op < 0x38 ? op & 7 : 0;
	if (arithmetic == 3 || op == 0x8b || op == 0x8d || op == 0x87 || (op & ~7U) == 0xb8 ||
	    (op & ~15U) == 0x140)
		trace_forget(trace, in->reg);
	if (in->direct && (arithmetic == 1 || op == 0x89 || op == 0x87 || op == 0xc7 ||
			   ((op == 0x81 || op == 0x83) && in->group != 7)))
		trace_forget(trace, in->base);
}

static enum trace_flow step(const struct code *code, struct trace *trace, uint64_t *target)
{
	struct x86_instruction in;
	uint64_t start = trace->pc;
	if (!x86_decode(code, start, &in))
		return FLOW_STOP;
	trace->pc += in.length;
	*target = trace->pc + (uint64_t)in.immediate;
	unsigned op = in.opcode;
	if ((op & ~15U) == 0x70 || (op & ~15U) == 0x180 || (op & ~3U) == 0xe0)
		return FLOW_BRANCH;
	if (op == 0xe9 || op == 0xeb)
		return FLOW_JUMP;
	if (op == 0xe8 || (op == 0xff && in.group == 2))
		return FLOW_CALL;
	bool jumps = op == 0xff && in.group == 4;
	if (op == 0xc3 || (jumps && in.pc_relative)) { // That is a tail call through the GOT.
		// The PLT's header pushes one word and its entry another; the resolver pops both.
		if (jumps && MATCHES(code, start - 6, "\xff\x35"))
			trace_add(trace, CFI_X86_SP, CFI_X86_SP, 16);
		pop(trace, TRACE_RETURN);
		return FLOW_RETURN;
	}
	if (jumps || op == 0xc2)
		return FLOW_STOP;
	if (!apply_stack_operation(trace, &in) && !apply_move(trace, &in))
		forget_result(trace, &in);
	return FLOW_NEXT;
}

const struct code_ops code_x86_ops = {
	.sp = CFI_X86_SP,
	.callee_saved = CFI_X86_CALLEE_SAVED,
	.starts_instruction = starts_instruction,
	.in_sigreturn = in_sigreturn,
	.flags = flags,
	.step = step,
	.may_start_function = may_start_function,
};
