#include "runtimes/jit/steps.h"

#define PROLOGUE_BYTES 32
#define V8_PROLOGUE "\x55\x48\x89\xe5" // push %rbp; mov %rsp, %rbp
#define V8_EPILOGUE "\x48\x8b\xe5\x5d" // mov %rbp, %rsp; pop %rbp
#define V8_PATTERN_BYTES 4
#define V8_BEFORE_RETURN 6 // After that it compares the number of arguments, and may jump.

// V8 always keeps a frame pointer, and returns in ways that a trace cannot follow.
bool steps_want_code(const struct step_site *site)
{
	return !site->name->from_v8 || (!site->returning && site->arch == UNWIND_X86_64);
}

// The return address is where the call left it, with this many words below it.
static struct way_out frameless(enum unwind_arch arch, int words)
{
	struct cfi_rule rule = { CFI_TRACED, .cfa_base = CFI_ARM64_SP,
				 .return_address = { .how = CFI_VALUE, .base = CFI_ARM64_LR } };
	if (arch == UNWIND_X86_64)
		rule = (struct cfi_rule){ CFI_TRACED, .cfa_base = CFI_X86_SP,
					  .cfa_offset = 8 * (words + 1),
					  .return_address = { .how = CFI_LOAD, CFI_CFA, -1 } };
	return (struct way_out){ rule };
}

static bool has_pattern(const struct code *code, uint64_t address, const char *pattern)
{
	const uint8_t *bytes = code->size ? code_at(code, address, V8_PATTERN_BYTES) : NULL;
	return bytes && memcmp(bytes, pattern, V8_PATTERN_BYTES) == 0;
}

static bool is_outside_v8_frame(const struct step_site *site)
{
	for (uint64_t at = site->address; at - site->start < PROLOGUE_BYTES; at++)
		if (has_pattern(&site->code, at, V8_PROLOGUE))
			return true;
	for (uint64_t back = 0; back <= V8_BEFORE_RETURN; back++)
		if (has_pattern(&site->code, site->address - back - V8_PATTERN_BYTES, V8_EPILOGUE))
			return true;
	return false;
}

// What can be told without the instructions.
static struct way_out guess(const struct step_site *site)
{
	struct way_out way = { 0 };
	// A last instruction of one byte is a return.
	if (!site->returning && (site->address == site->start || site->address + 1 == site->end))
		return frameless(site->arch, 0);
	if (site->arch != UNWIND_X86_64)
		return way;
	// CPython's trampolines take one word, which only some versions use for a frame pointer.
	bool python = site->name->kind == FRAME_PYTHON;
	if (python || (!site->returning && site->address - site->start < PROLOGUE_BYTES)) {
		way = frameless(site->arch, 1);
		way.condition = python ? WAY_UNLESS_FRAMED : WAY_IF_PUSHED;
	}
	return way;
}

struct way_out steps_find(const struct step_site *site)
{
	const struct code_ops *ops = site->arch == UNWIND_X86_64 ? &code_x86_ops : &code_arm64_ops;
	struct way_out way = { 0 };
	if (!site->code.size)
		return guess(site);
	if (site->name->from_v8)
		return is_outside_v8_frame(site) ? frameless(site->arch, 0) : guess(site);
	return trace_to_return(ops, &site->code, site->address, site->returning, &way.rule)
		       ? way
		       : guess(site);
}

static bool applies(const struct way_out *way, const struct frame *frame,
		    const struct machine *machine)
{
	if (way->condition == WAY_ALWAYS)
		return true;
	uint64_t sp = frame->registers[machine->sp], fp = frame->registers[machine->fp], top;
	bool known = frame_knows(frame, machine->sp) && frame_knows(frame, machine->fp);
	if (way->condition == WAY_UNLESS_FRAMED)
		return !known || sp != fp;
	return known && machine_read(machine, sp, &top) && top == fp;
}

enum unwind_advice steps_take(const struct way_out *way, const struct process *process,
			      struct frame *frame, const struct machine *machine)
{
	if (way->rule.method != CFI_TRACED || !applies(way, frame, machine))
		return UNWIND_NO_ADVICE;
	struct frame caller = *frame;
	if (frame_step_rule(&caller, machine, &way->rule) != STEP_DONE ||
	    !space_find(process->space, caller.pc - 1))
		return UNWIND_NO_ADVICE;
	*frame = caller;
	return UNWIND_STEPPED;
}
