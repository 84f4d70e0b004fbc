#include <string.h>

#include "symbols/cfi_code.h"

#define PLT_HEADER_PUSH 0xa9bf7bf0 // stp x16, x30, [sp, #-16]!
#define NOP 0xd503201f
#define BTI 0xd503241f // Two more bits say which branches may land.
#define SVC 0xd4000001
#define MOV_X8(number) (0xd2800008 | (number) << 5)

// 0, which is undefined as an instruction, where there is none.
static uint32_t word_at(const struct code *code, uint64_t address)
{
	uint32_t word = 0;
	const uint8_t *bytes = address % 4 ? NULL : code_at(code, address, sizeof(word));
	if (bytes)
		memcpy(&word, bytes, sizeof(word));
	return word;
}

static bool is_call(uint32_t word)
{
	// bl; blr, with or without pointer authentication.
	return (word & 0xfc000000) == 0x94000000 || (word & 0xfefff000) == 0xd63f0000;
}

static bool starts_sigreturn(const struct code *code, uint64_t address)
{
	return word_at(code, address) == MOV_X8(139) && word_at(code, address + 4) == SVC;
}

static bool in_sigreturn(const struct code *code, uint64_t address)
{
	return starts_sigreturn(code, address) || starts_sigreturn(code, address - 4) ||
	       starts_sigreturn(code, address - 8);
}

// glibc's __startcontext: mov x0, x19; cbnz x0, setcontext; b exit
static bool starts_context(const struct code *code, uint64_t address)
{
	if (is_call(word_at(code, address - 4)))
		return false;
	if (word_at(code, address) == NOP || (word_at(code, address) & ~0xc0U) == BTI)
		address += 4;
	return word_at(code, address) == 0xaa1303e0 &&
	       (word_at(code, address + 4) & 0xff00001f) == 0xb5000000 &&
	       (word_at(code, address + 8) & 0x7c000000) == 0x14000000;
}

// glibc's clone() and clone3(): svc 0; cmp x0, #0; b.eq thread_start
static bool ends_clone(const struct code *code, uint64_t address)
{
	uint32_t number = word_at(code, address - 8);
	return (number == MOV_X8(220) || number == MOV_X8(435)) &&
	       word_at(code, address - 4) == SVC && word_at(code, address) == 0xf100001f;
}

static unsigned flags(const struct code *code, uint64_t address)
{
	uint64_t next = address + 1;
	return (is_call(word_at(code, next - 4)) ? CFI_ENDS_CALL : 0) |
	       (starts_sigreturn(code, next) ? CFI_BEFORE_SIGRETURN : 0) |
	       (starts_context(code, next) ? CFI_BEFORE_ROOT : 0) |
	       (ends_clone(code, address) || ends_clone(code, address - 4) ? CFI_AFTER_CLONE : 0);
}

static bool starts_instruction(const struct code *code, uint64_t address)
{
	(void)code;
	return address % 4 == 0;
}

// After a call the link register is lost, so a trace that runs into the next function fails anyway.
static bool may_start_function(const struct code *code, uint64_t address)
{
	(void)code;
	(void)address;
	return false;
}

static int64_t signed_field(uint32_t word, unsigned shift, unsigned bits)
{
	return (int32_t)(word << (32 - shift - bits)) >> (32 - bits);
}

static void transfer(struct trace *trace, uint32_t word, unsigned number, int64_t offset)
{
	unsigned base = word >> 5 & 31;
	bool loads = word >> 22 & 1;
	if (number == 31) // Here it is the zero register.
		return;
	if (loads)
		trace_load(trace, number, base, offset);
	else if (base == CFI_ARM64_SP && number >= 19)
		trace_store(trace, number, base, offset);
}

static void apply_pair(struct trace *trace, uint32_t word)
{
	bool vector = word >> 26 & 1, writes_back = word >> 23 & 1, before = word >> 24 & 1;
	unsigned kind = word >> 30, base = word >> 5 & 31;
	int64_t offset = signed_field(word, 15, 7) * (vector ? 4 << kind : kind == 2 ? 8 : 4);
	if (!vector && kind == 2) {
		transfer(trace, word, word >> 10 & 31, (before ? offset : 0) + 8);
		transfer(trace, word, word & 31, before ? offset : 0);
	}
	if (writes_back)
		trace_add(trace, base, base, offset);
}

// A frame of over 4 KiB is made and removed by add or sub with a register that was just set.
static bool apply_large_step(const struct code *code, struct trace *trace, uint32_t word)
{
	for (uint64_t back = 8; (word & 0xbfe0ffff) == 0x8b2063ff && back <= 32; back += 4) {
		uint32_t earlier = word_at(code, trace->pc - back);
		if ((earlier & 31) != (word >> 16 & 31))
			continue;
		if ((earlier & 0xffe00000) != 0xd2800000) // movz
			break;
		int64_t size = earlier >> 5 & 0xffff;
		trace_add(trace, CFI_ARM64_SP, CFI_ARM64_SP, word >> 30 & 1 ? -size : size);
		return true;
	}
	return false;
}

static void apply(struct trace *trace, uint32_t word)
{
	unsigned target = word & 31, source = word >> 5 & 31, second = word >> 16 & 31;
	if ((word & 0xbf800000) == 0x91000000) { // add or sub with a constant
		int64_t constant = (int64_t)(word >> 10 & 0xfff) << (word >> 22 & 1) * 12;
		trace_add(trace, target, source, word >> 30 & 1 ? -constant : constant);
	} else if ((word & 0x3a000000) == 0x28000000) {
		apply_pair(trace, word);
	} else if ((word & 0x3b200400) == 0x38000400) { // ldr or str that moves its base
		int64_t offset = signed_field(word, 12, 9);
		if ((word & 0xff800000) == 0xf8000000)
			transfer(trace, word, target, word >> 11 & 1 ? offset : 0);
		trace_add(trace, source, source, offset);
	} else if ((word & 0xff800000) == 0xf9000000) { // ldr or str at an offset
		transfer(trace, word, target, (int64_t)(word >> 10 & 0xfff) * 8);
	} else if ((word & 0xffe0ffe0) == 0xaa0003e0 && target != 31 && second != 31) { // mov
		trace_add(trace, target, second, 0);
	} else if ((word & 0xbfe00000) == 0x8b200000 || (word & 0xff800000) == 0x92000000 ||
		   (word & 0xffa0f800) == 0x04205000) { // The add, sub, and, addvl that can set sp.
		trace_forget(trace, target);
	}
}

static enum trace_flow step(const struct code *code, struct trace *trace, uint64_t *target)
{
	uint64_t start = trace->pc;
	uint32_t word = word_at(code, start);
	if (word >> 16 == 0 || (word & 0xffe0001f) == 0xd4200000) // udf, brk
		return FLOW_STOP;
	trace->pc += 4;
	if (is_call(word))
		return FLOW_CALL;
	if ((word & 0xfc000000) == 0x14000000) {
		*target = start + (uint64_t)(signed_field(word, 0, 26) * 4);
		return FLOW_JUMP;
	}
	if ((word & 0xff000000) == 0x54000000 || (word & 0x7c000000) == 0x34000000) {
		bool tests_bit = (word & 0x7e000000) == 0x36000000;
		*target = start + (uint64_t)(signed_field(word, 5, tests_bit ? 14 : 19) * 4);
		return FLOW_BRANCH;
	}
	// ret, retaa, retab; or br x16 or x17, which is how stubs and tail calls leave.
	if (word == 0xd65f03c0 || (word | 0x400) == 0xd65f0fff || (word | 0x20) == 0xd61f0220) {
		if (word == 0xd61f0220 && word_at(code, start - 16) == PLT_HEADER_PUSH)
			trace_add(trace, CFI_ARM64_SP, CFI_ARM64_SP, 16); // The resolver pops it.
		trace->left_by_jump = (word | 0x20) == 0xd61f0220;
		trace_add(trace, TRACE_RETURN, CFI_ARM64_LR, 0);
		return FLOW_RETURN;
	}
	if ((word & 0xfe000000) == 0xd6000000)
		return FLOW_STOP;
	if (!apply_large_step(code, trace, word))
		apply(trace, word);
	return FLOW_NEXT;
}

const struct code_ops code_arm64_ops = {
	.sp = CFI_ARM64_SP,
	.callee_saved = CFI_ARM64_CALLEE_SAVED,
	.tables_lag = true,
	.starts_instruction = starts_instruction,
	.in_sigreturn = in_sigreturn,
	.flags = flags,
	.step = step,
	.may_start_function = may_start_function,
};
