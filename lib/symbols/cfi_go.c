#include "symbols/cfi_go.h"

#include "symbols/cfi_reduce.h"
#include "symbols/cfi_x86_decode.h"
#include "symbols/go_names.h"

enum role {
	ROLE_PLAIN,
	ROLE_ROOT,
	ROLE_SCHEDULER, // It leaves a goroutine for good, and starts the thread's own stack afresh.
	ROLE_SWITCH, // It moves to another stack, and its frame pointer stays behind.
	ROLE_INJECTED, // A signal handler made it look as if it had been called.
};

static enum role role_of(const struct go_frame *frame)
{
	static const struct {
		const char *name;
		enum role role;
	} known[] = {
		{ "runtime.goexit", ROLE_ROOT },
		{ "runtime.mstart", ROLE_ROOT },
		{ "runtime.rt0_go", ROLE_ROOT },
		{ "runtime.mcall", ROLE_SCHEDULER },
		{ "runtime.morestack", ROLE_SCHEDULER },
		{ "runtime.systemstack", ROLE_SWITCH }, // Before Go 1.17 no flag says so.
		{ "runtime.asmcgocall", ROLE_SWITCH },
		{ "runtime.nanotime1", ROLE_SWITCH },
		{ "runtime.asyncPreempt", ROLE_INJECTED },
		{ "runtime.cgocallback", ROLE_PLAIN }, // It builds a proper frame on both stacks.
	};
	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if (!strcmp(frame->name, known[i].name))
			return known[i].role;
	// Assembly that only aligns its stack pointer has the flag too, and a frame pointer.
	return frame->writes_sp && frame->size ? ROLE_SWITCH : ROLE_PLAIN;
}

static void add_saved(struct cfi_rule *rule, unsigned target, unsigned base, int64_t offset)
{
	struct cfi_place *place = &rule->saved[rule->saved_count++];
	place->target = target;
	cfi_place_set(place, CFI_LOAD, base, offset);
}

// Up to Go 1.20 a prologue makes the frame first, and then stores rbp in it.
static bool stores_frame_pointer(const struct code *code, uint64_t address, int32_t size)
{
	struct x86_instruction in;
	return x86_decode(code, address, &in) && in.opcode == 0x89 && in.reg == CFI_X86_FP &&
	       !in.direct && in.base == CFI_X86_SP && in.displacement == size - 8;
}

static void describe_x86(const struct code *code, uint64_t address, int32_t size,
			 struct cfi_rule *rule)
{
	rule->cfa_offset = size + 8;
	cfi_place_set(&rule->return_address, CFI_LOAD, CFI_CFA, -8);
	if (size && !stores_frame_pointer(code, address, size))
		add_saved(rule, CFI_X86_FP, CFI_CFA, -16);
}

// The return address is at the bottom of a frame, and the frame pointer just below it.
static void describe_arm64(int32_t size, bool injected, struct cfi_rule *rule)
{
	// The signal handler has pushed the interrupted function's link register.
	rule->cfa_offset = size + (injected ? 16 : 0);
	if (injected)
		add_saved(rule, CFI_ARM64_LR, CFI_CFA, -16);
	if (!size)
		cfi_place_set(&rule->return_address, CFI_VALUE, CFI_ARM64_LR, 0);
	else if (!cfi_place_set(&rule->return_address, CFI_LOAD, CFI_CFA, -rule->cfa_offset))
		cfi_place_set(&rule->return_address, CFI_LOAD, CFI_ARM64_SP, 0);
	if (size)
		add_saved(rule, CFI_ARM64_FP, CFI_CFA, -rule->cfa_offset - 8);
}

bool cfi_go_find(const struct go_table *table, const struct code_ops *ops, const struct code *code,
		 uint64_t address, struct cfi_rule *out)
{
	struct go_frame frame;
	if (!table || !go_frame(table, address, &frame) || frame.size > (int32_t)GIB)
		return false;
	enum role role = role_of(&frame);
	bool calls = out->flags & CFI_ENDS_CALL;
	if (role == ROLE_ROOT || (role == ROLE_SCHEDULER && calls)) {
		out->method = CFI_ROOT;
		out->flags |= CFI_ENDS_CALL; // Goroutines return into goexit, which called none.
	} else if (role == ROLE_SCHEDULER || role == ROLE_SWITCH) {
		out->method = CFI_FRAME_POINTER;
		out->flags |= role == ROLE_SCHEDULER ? CFI_ROOT_IF_NO_FRAME : 0;
	} else {
		out->method = CFI_TABLE;
		out->cfa_base = ops->sp;
		out->flags |= role == ROLE_INJECTED ? CFI_INTERRUPTS : 0;
		out->flags |= calls && frame.size ? CFI_KEEPS_RECORD : 0;
		if (ops == &code_x86_ops)
			describe_x86(code, address, frame.size, out);
		else
			describe_arm64(frame.size, role == ROLE_INJECTED, out);
	}
	return true;
}
