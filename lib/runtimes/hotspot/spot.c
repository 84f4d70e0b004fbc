// x86-64. A frame's shape is known only at some places, such as a call or a return. From any other,
// the instructions are followed to the next such place.
#include "runtimes/hotspot/spot.h"

#include "runtimes/hotspot/inlining.h"
#include "symbols/cfi_x86_decode.h"

#define MAX_STEPS 256
#define MAX_EXIT_BYTES 48 // From the interpreter's `leave` to its return.
#define ENTER "\x55\x48\x8b\xec" // push %rbp; mov %rsp, %rbp

enum { SP = CFI_X86_SP, FP = CFI_X86_FP, RAX = 0, RBX = 3, CALLER_SP = 13, SCRATCH = TRACE_RETURN };

enum ending {
	END_ASTRAY, // In a loop, or at a trap.
	END_GOAL, // A call at which the compiler's frame is whole, or the address asked for.
	END_RETURN,
	END_LEAVES, // A jump to other code.
	END_REGISTER, // A jump to the address in `target`.
	END_TABLE, // A jump to an address in memory.
};

struct path {
	struct trace trace;
	enum ending ending;
	unsigned target;
};

static void stand_at(struct path *path, uint64_t pc)
{
	*path = (struct path){ .trace.pc = pc };
	for (unsigned i = 0; i < CFI_REGISTERS; i++)
		path->trace.registers[i] = (struct trace_value){ CFI_VALUE, i };
}

// Compilers put the likely way out of a branch straight after it, so no branch is taken.
static enum ending follow(const struct blob *blob, const struct code *code, uint64_t goal,
			  struct path *path)
{
	struct trace *trace = &path->trace;
	for (unsigned steps = MAX_STEPS; steps--;) {
		struct x86_instruction in;
		if (trace->pc == goal)
			return END_GOAL;
		if (!x86_decode(code, trace->pc, &in))
			break;
		path->target = in.base;
		if (in.opcode == 0xff && in.group == 4)
			return in.direct ? END_REGISTER : END_TABLE;
		// A stub that saves every register reloads this one too, with what it held already.
		if (in.opcode == 0xc9 && trace->registers[FP].how == CFI_LOAD)
			trace->registers[FP] = (struct trace_value){ CFI_VALUE, FP };
		uint64_t target = 0;
		enum trace_flow flow = code_x86_ops.step(code, trace, &target);
		if (flow == FLOW_RETURN || flow == FLOW_STOP)
			return flow == FLOW_RETURN ? END_RETURN : END_ASTRAY;
		if (flow == FLOW_CALL && blob_scope_at(blob, trace->pc) != BLOB_NO_SCOPE)
			return END_GOAL;
		if (flow == FLOW_JUMP && !code_at(code, target, 1))
			return END_LEAVES;
		if (flow == FLOW_JUMP)
			trace->pc = target;
	}
	return END_ASTRAY;
}

static struct spot_value stored(struct trace_value value)
{
	return (struct spot_value){ value.how, value.base, .offset = value.offset };
}

// A register at the end of the path, plus an offset.
static struct spot_value sum(struct path *path, unsigned base, int64_t offset)
{
	trace_add(&path->trace, SCRATCH, base, offset);
	return stored(path->trace.registers[SCRATCH]);
}

static struct spot_value word(struct path *path, unsigned base, int64_t offset)
{
	trace_load(&path->trace, SCRATCH, base, offset);
	return stored(path->trace.registers[SCRATCH]);
}

static void add_way(struct spot *spot, struct spot_value sp, struct spot_value pc,
		    struct spot_value fp)
{
	struct spot_way way = { sp, pc, fp };
	for (size_t i = 0; i < spot->way_count; i++)
		if (!memcmp(&spot->ways[i], &way, sizeof(way)))
			return;
	if (sp.how != CFI_LOST && pc.how != CFI_LOST && spot->way_count < SPOT_MAX_WAYS)
		spot->ways[spot->way_count++] = way;
}

static void add_frameless(struct spot *spot, struct path *path)
{
	add_way(spot, sum(path, SP, 8), word(path, SP, 0), sum(path, FP, 0));
}

// Compiled code uses the frame pointer for anything, but saves its caller's in the usual place.
static void add_sized(struct spot *spot, struct path *path, int32_t bytes)
{
	if (bytes >= 16)
		add_way(spot, sum(path, SP, bytes), word(path, SP, bytes - 8),
			word(path, SP, bytes - 16));
}

static void add_linked(struct spot *spot, struct path *path)
{
	add_way(spot, sum(path, FP, 16), word(path, FP, 8), word(path, FP, 0));
}

static void add_returned(struct spot *spot, struct path *path)
{
	struct spot_value pc = stored(path->trace.registers[TRACE_RETURN]);
	if (path->ending == END_REGISTER)
		pc = sum(path, path->target, 0);
	if (path->ending == END_RETURN || path->ending == END_REGISTER)
		add_way(spot, sum(path, SP, 0), pc, sum(path, FP, 0));
}

// On the way into the interpreter, which grows its caller's frame, a register holds the old end.
static void add_passed_on(struct spot *spot, struct path *path)
{
	add_way(spot, sum(path, CALLER_SP, 0), word(path, SP, 0), sum(path, FP, 0));
}

static bool is_after_call(const struct code *code, uint64_t pc)
{
	const uint8_t *near = code_at(code, pc - 5, 1);
	return (near && *near == 0xe8) || (code_x86_ops.flags(code, pc - 1) & CFI_ENDS_CALL);
}

// Decoding that starts in the middle of an instruction soon falls into step.
static bool may_start_instruction(const struct code *code, uint64_t pc)
{
	for (uint64_t back = 17; back <= 65; back += 24) {
		uint64_t at = pc - MIN(back, pc - code->address);
		for (struct x86_instruction in; at < pc;)
			at += x86_decode(code, at, &in) ? in.length : 1;
		if (at == pc)
			return true;
	}
	return false;
}

static bool examine_method(const struct blob *blob, uint64_t pc, bool interrupted, struct spot *out,
			   uint32_t *scope)
{
	struct path here, path;
	stand_at(&here, pc);
	out->role = SPOT_COMPILED;
	if (!interrupted && (pc == blob->deopt_handlers[0] || pc == blob->deopt_handlers[1])) {
		out->role = SPOT_DEOPTIMIZED;
		out->subject = word(&here, SP, blob->original_pc);
		return true;
	}
	if (!interrupted && (*scope = blob_scope_at(blob, pc)) != BLOB_NO_SCOPE) {
		if (out->flags & SPOT_AFTER_CALL)
			out->flags |= SPOT_CALLS_JAVA;
		add_sized(out, &here, blob->frame_bytes);
		return true;
	}
	// A method that is no longer wanted has had its first instruction overwritten.
	if (pc <= blob->entry || blob->frame_bytes < 16) {
		add_frameless(out, &here);
		return interrupted;
	}
	if (!(out->flags & SPOT_AFTER_CALL) && !may_start_instruction(&blob->code, pc))
		return false;
	path = here;
	path.ending = follow(blob, &blob->code, 0, &path);
	if (pc >= blob->frame_complete)
		*scope = inlining_infer(blob, pc);
	if (path.ending == END_RETURN)
		add_returned(out, &path);
	else if (path.ending == END_LEAVES || path.ending == END_REGISTER)
		add_frameless(out, &path);
	if (path.ending != END_RETURN)
		add_sized(out, &path, blob->frame_bytes);
	if (!interrupted || !out->way_count)
		add_sized(out, &here, blob->frame_bytes);
	if (blob->kind == BLOB_NATIVE && !interrupted) {
		out->flags |= out->flags & SPOT_AFTER_CALL ? SPOT_CALLS_JAVA : 0;
		add_linked(out, &here);
	}
	return true;
}

static void add_interpreted(struct spot *spot, struct path *path)
{
	spot->role = SPOT_INTERPRETED;
	spot->subject = word(path, FP, SLOT_METHOD);
	add_way(spot, word(path, FP, SLOT_CALLER_SP), word(path, FP, 8), word(path, FP, 0));
}

// Whether the address follows `leave; pop REGISTER; mov REGISTER, %rsp` in straight code.
static bool has_left_frame(const struct code *code, uint64_t pc)
{
	for (uint64_t leave = pc - 1; pc - leave <= MAX_EXIT_BYTES; leave--) {
		const uint8_t *first = code_at(code, leave, 1);
		struct x86_instruction pop, in;
		if (!first || *first != 0xc9 || !x86_decode(code, leave + 1, &pop) ||
		    (pop.opcode & ~7U) != 0x58 || !x86_decode(code, leave + 1 + pop.length, &in) ||
		    in.opcode != 0x8b || in.reg != SP)
			continue;
		uint64_t at = leave + 1;
		while (at < pc && x86_decode(code, at, &in) && in.opcode != 0xc3 &&
		       in.opcode != 0xe9 && (in.opcode != 0xff || in.group != 4))
			at += in.length;
		return at == pc;
	}
	return false;
}

// Where an entry has filled the last word of its frame, or 0.
static uint64_t find_built(const struct code *code)
{
	static const char *const last[] = {
		"\x48\x89\x24\x24", // mov %rsp, (%rsp)
		"\x68\xf7\xff\xff\xff", // push $-9, the same relative to the frame pointer
	};
	for (size_t i = 0; i < ARRAY_SIZE(last); i++) {
		const uint8_t *found = memmem(code->bytes, code->size, last[i], strlen(last[i]));
		if (found)
			return code->address + (uint64_t)(found - code->bytes) + strlen(last[i]);
	}
	return 0;
}

// `built` is where its frame is whole, or 0 in an entry that does its work without one.
static void examine_entry(const struct blob *blob, const struct code *code, uint64_t built,
			  struct path *path, struct spot *out)
{
	path->ending = follow(blob, code, built, path);
	if (path->ending == END_GOAL) {
		add_interpreted(out, path);
	} else if (built) { // The stack has overflowed, on the path that was followed.
		out->role = SPOT_INTERPRETED;
		out->subject = sum(path, RBX, 0);
		add_passed_on(out, path);
	} else {
		add_returned(out, path);
		add_passed_on(out, path);
	}
	out->flags |= SPOT_UNFINISHED;
}

static bool examine_interpreter(const struct blob *blob, uint64_t pc, bool interrupted,
				struct spot *out)
{
	const struct codelet *codelet = blob_codelet_at(blob, pc - !interrupted);
	if (!codelet)
		return false;
	struct code code = { NULL, codelet->start, codelet->end - codelet->start };
	if (!(code.bytes = code_at(&blob->code, code.address, code.size)))
		return false;
	struct path path;
	stand_at(&path, pc);
	out->flags |= codelet->kind == CODELET_RETURN  ? SPOT_CALLS_JAVA
		      : codelet->kind == CODELET_THROW ? SPOT_MAY_BE_GONE
						       : 0;
	if (codelet->kind == CODELET_ENTRY) {
		uint64_t built = find_built(&code);
		if (!built || pc < built) {
			examine_entry(blob, &code, built, &path, out);
			return true;
		}
	}
	if (interrupted && has_left_frame(&code, pc)) {
		path.ending = follow(blob, &code, 0, &path);
		add_returned(out, &path);
	} else {
		add_interpreted(out, &path);
	}
	return true;
}

static void examine_adapter(const struct blob *blob, struct path *here, struct spot *out)
{
	// It calls the JVM to have its caller patched, and keeps the stack pointer in a register.
	if (out->flags & SPOT_AFTER_CALL)
		add_way(out, sum(here, CALLER_SP, 8), word(here, CALLER_SP, 0), sum(here, FP, 0));
	struct path path = *here;
	path.ending = follow(blob, &blob->code, 0, &path);
	if (path.ending == END_REGISTER || path.ending == END_TABLE)
		add_passed_on(out, &path);
	add_frameless(out, &path);
	// One that aligns the stack cannot be followed. It holds the return address meanwhile.
	add_way(out, sum(here, SP, 0), sum(here, RAX, 0), sum(here, FP, 0));
	add_frameless(out, here);
}

static struct spot_value from_place(const struct cfi_rule *rule, struct cfi_place place)
{
	int64_t offset = 8 * (int64_t)place.words + (place.base == CFI_CFA ? rule->cfa_offset : 0);
	return (struct spot_value){ place.how, place.base == CFI_CFA ? rule->cfa_base : place.base,
				    .offset = (int32_t)offset };
}

static void add_traced(const struct blob *blob, uint64_t pc, bool interrupted, struct spot *out)
{
	struct cfi_rule rule;
	if (!trace_to_return(&code_x86_ops, &blob->code, pc - !interrupted, !interrupted, &rule))
		return;
	struct spot_value fp = { CFI_VALUE, FP };
	for (size_t i = 0; i < rule.saved_count; i++)
		if (rule.saved[i].target == FP)
			fp = from_place(&rule, rule.saved[i]);
	add_way(out, (struct spot_value){ CFI_VALUE, rule.cfa_base, .offset = rule.cfa_offset },
		from_place(&rule, rule.return_address), fp);
}

static void examine_routine(const struct blob *blob, struct path *here, bool interrupted,
			    struct spot *out)
{
	uint64_t pc = here->trace.pc;
	if (!interrupted)
		add_sized(out, here, blob->frame_bytes);
	struct path path = *here;
	path.ending = follow(blob, &blob->code, 0, &path);
	if (path.ending == END_RETURN) {
		add_returned(out, &path);
		return;
	}
	add_traced(blob, pc, interrupted, out);
	// One that throws takes its return address off the stack, and jumps to the handler.
	if (path.ending == END_REGISTER)
		add_way(out, sum(&path, SP, 0), word(&path, SP, -8), sum(&path, FP, 0));
	if (interrupted)
		add_frameless(out, here);
	add_sized(out, here, blob->frame_bytes);
	if (memmem(blob->code.bytes, pc - blob->code.address, ENTER, strlen(ENTER)))
		add_linked(out, here);
}

static void examine_stub(const struct blob *blob, uint64_t pc, bool interrupted, struct spot *out)
{
	struct path here;
	stand_at(&here, pc);
	bool called = out->flags & SPOT_AFTER_CALL;
	if (blob->kind == BLOB_SAFEPOINT)
		out->flags |= SPOT_ANY_CALLER;
	if (blob->kind == BLOB_ADAPTER) {
		examine_adapter(blob, &here, out);
	} else if (blob->kind == BLOB_DISPATCH) {
		add_frameless(out, &here);
	} else if (!interrupted && (pc == blob->call_return || blob->kind == BLOB_UPCALL)) {
		out->flags |= SPOT_CALLS_JAVA;
		add_linked(out, &here);
	} else if (!interrupted && !called && blob->kind == BLOB_CONTINUATION) {
		out->flags |= SPOT_CALLS_JAVA;
	} else {
		examine_routine(blob, &here, interrupted, out);
	}
}

bool spot_examine(const struct blob *blob, uint64_t pc, bool interrupted, struct spot *out,
		  uint32_t *scope)
{
	*out = (struct spot){ SPOT_STUB };
	*scope = BLOB_NO_SCOPE;
	if (!code_at(&blob->code, pc - !interrupted, 1))
		return false;
	if (!interrupted && is_after_call(&blob->code, pc))
		out->flags = SPOT_AFTER_CALL;
	if (blob->kind == BLOB_COMPILED || blob->kind == BLOB_NATIVE)
		return examine_method(blob, pc, interrupted, out, scope);
	if (blob->kind == BLOB_INTERPRETER)
		return examine_interpreter(blob, pc, interrupted, out);
	examine_stub(blob, pc, interrupted, out);
	return true;
}
