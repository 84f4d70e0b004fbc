#include "unwind/frame.h"

#include "base/cursor.h"
#include "base/mem.h"

#define BIT(number) (UINT64_C(1) << (number))
#define UNUSED 0xff
#define PC CFI_REGISTERS

// DWARF numbers, in the order of perf's registers and of the kernel's struct sigcontext.
static const uint8_t x86_perf_order[] = { 0,	  3,	  2,	  1,	  4,	  5,
					  6,	  7,	  PC,	  UNUSED, UNUSED, UNUSED,
					  UNUSED, UNUSED, UNUSED, UNUSED, 8,	  9,
					  10,	  11,	  12,	  13,	  14,	  15 };
static const uint8_t x86_signal_order[] = {
	8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, PC
};

// From the stack pointer in the trampoline to the saved registers.
#define X86_SIGNAL_OFFSET 40
#define ARM64_SIGNAL_OFFSET 312

static void set_register(struct frame *frame, unsigned number, uint64_t value)
{
	frame->registers[number] = value;
	frame->known |= BIT(number);
}

// Completes a frame whose registers were all just set, the program counter in the CFA's slot.
static void mark_interrupted(struct frame *frame, const struct machine *machine)
{
	frame->pc = frame->registers[PC];
	frame->floor = frame->registers[machine->sp];
	frame->interrupted = true;
}

bool frame_init(struct frame *frame, struct machine *machine, const struct unwind_input *input)
{
	bool x86 = input->arch == UNWIND_X86_64;
	*machine = (struct machine){ .arch = input->arch,
				     .sp = x86 ? CFI_X86_SP : CFI_ARM64_SP,
				     .fp = x86 ? CFI_X86_FP : CFI_ARM64_FP,
				     .address_mask = x86 ? UINT64_MAX : BIT(48) - 1,
				     .stack = input->stack };
	*frame = (struct frame){ 0 };
	uint64_t mask = input->register_mask & (BIT(x86 ? ARRAY_SIZE(x86_perf_order) : PC + 1) - 1);
	for (size_t at = 0; mask; mask &= mask - 1, at++) {
		unsigned bit = __builtin_ctzll(mask), number = x86 ? x86_perf_order[bit] : bit;
		if (number != UNUSED)
			set_register(frame, number, load_u64(input->registers, at));
	}
	mark_interrupted(frame, machine);
	machine->stack_start = frame->floor;
	machine->stack_size = frame_knows(frame, machine->sp) ? input->stack_size : 0;
	return frame_knows(frame, PC);
}

bool machine_read(const struct machine *machine, uint64_t address, uint64_t *value)
{
	uint64_t offset = address - machine->stack_start;
	if (offset >= machine->stack_size || machine->stack_size - offset < sizeof(*value))
		return false;
	*value = load_u64(machine->stack + offset, 0);
	return true;
}

// Where the frame pointer is saved, if that is just below the return address.
static const struct cfi_place *find_frame_record(const struct cfi_rule *rule, unsigned fp)
{
	struct cfi_place above = rule->return_address;
	for (const struct cfi_place *place = rule->saved; place < rule->saved + rule->saved_count;
	     place++)
		if (place->target == fp && place->how == CFI_LOAD && place->base == CFI_CFA &&
		    above.how == CFI_LOAD && above.base == CFI_CFA &&
		    above.words == place->words + 1)
			return place;
	return NULL;
}

bool rule_keeps_frame_record(const struct cfi_rule *rule, const struct machine *machine)
{
	if (rule->flags & CFI_KEEPS_RECORD)
		return true;
	const struct cfi_place *record = find_frame_record(rule, machine->fp);
	// On arm64 a function that stores the pair points x29 at it, whatever its CFA is based on.
	return record && (machine->arch == UNWIND_ARM64 ||
			  (rule->cfa_base == machine->fp && !rule->cfa_loads && !rule->cfa_scale &&
			   rule->cfa_offset == -8 * record->words));
}

static enum step find_cfa(const struct frame *frame, const struct machine *machine,
			  const struct cfi_rule *rule, uint64_t *cfa)
{
	if (!frame_knows(frame, rule->cfa_base)) {
		// An arm64 frame record may be anywhere in its frame, so stepping by one loses the
		// stack pointer. The next rule that places a record gives it back.
		const struct cfi_place *record = find_frame_record(rule, machine->fp);
		if (rule->cfa_base != machine->sp || !record || !frame_knows(frame, machine->fp))
			return STEP_FAILED;
		*cfa = frame->registers[machine->fp] - (uint64_t)(8 * record->words);
		return STEP_DONE;
	}
	*cfa = frame->registers[rule->cfa_base] + (uint64_t)rule->cfa_offset;
	if (rule->cfa_scale) {
		if (!frame_knows(frame, rule->cfa_index))
			return STEP_FAILED;
		*cfa += frame->registers[rule->cfa_index] * rule->cfa_scale;
	}
	if (rule->cfa_loads) {
		if (!machine_read(machine, *cfa, cfa))
			return STEP_OFF_COPY;
		*cfa += (uint64_t)rule->cfa_addend;
	}
	return STEP_DONE;
}

// `current` is the register that holds the value again once it has been popped.
static inline enum step fetch(const struct frame *frame, const struct machine *machine,
			      struct cfi_place place, unsigned current, uint64_t *value)
{
	if (place.how == CFI_LOST || !frame_knows(frame, place.base))
		return STEP_FAILED;
	uint64_t address = frame->registers[place.base] + (uint64_t)(8 * place.words);
	if (place.how == CFI_VALUE) {
		*value = address;
		return STEP_DONE;
	}
	// Compilers leave a popped register's place in the table until the epilogue ends.
	// In a realigned frame the place is based on the frame pointer, which is popped too.
	if (frame->interrupted && frame_knows(frame, current) &&
	    (address < frame->floor ||
	     (place.base == machine->fp && address >= frame->registers[CFI_CFA]))) {
		*value = frame->registers[current];
		return STEP_DONE;
	}
	return machine_read(machine, address, value) ? STEP_DONE : STEP_OFF_COPY;
}

enum step frame_step_rule(struct frame *frame, const struct machine *machine,
			  const struct cfi_rule *rule)
{
	uint64_t cfa, pc, values[CFI_MAX_SAVED];
	enum step step = find_cfa(frame, machine, rule, &cfa);
	if (step != STEP_DONE)
		return step;
	set_register(frame, CFI_CFA, cfa);
	// On x86-64 that register is never known: a return address is not popped early.
	step = fetch(frame, machine, rule->return_address, CFI_ARM64_LR, &pc);
	if (step != STEP_DONE)
		return step;
	// Only a frame that was interrupted can be empty, or be moving to another stack.
	if (cfa <= frame->floor && !frame->interrupted)
		return STEP_FAILED;

	// Scratch registers are kept. A table relies on one across a call only where the callee is
	// known to leave it alone, as in OpenSSL's AES-GCM.
	uint64_t known = (frame->known & ~BIT(CFI_ARM64_LR)) | BIT(machine->sp);
	size_t count = rule->saved_count;
	const struct machine copy = *machine; // So that the stores below cannot be to it.
	bool called = !frame->interrupted;
	for (size_t i = 0; i < count; i++) {
		const struct cfi_place *place = &rule->saved[i];
		uint64_t value = 0;
		// Nearly all are pushed registers, which need none of fetch()'s care.
		bool found =
			called && place->how == CFI_LOAD && place->base == CFI_CFA
				? machine_read(&copy, cfa + (uint64_t)(8 * place->words), &value)
				: fetch(frame, machine, *place, place->target, &value) == STEP_DONE;
		values[i] = value;
		known = found ? known | BIT(place->target) : known & ~BIT(place->target);
	}
	frame->registers[machine->sp] = cfa;
	for (size_t i = 0; i < count; i++)
		frame->registers[rule->saved[i].target] = values[i];
	frame->known = known;
	frame->pc = pc & machine->address_mask;
	frame->floor = frame->registers[machine->sp];
	frame->interrupted = rule->flags & CFI_INTERRUPTS;
	return STEP_DONE;
}

enum step frame_step_pointer(struct frame *frame, const struct machine *machine)
{
	uint64_t record = frame->registers[machine->fp], above, pc;
	// Go on arm64 keeps its record one word below the stack pointer.
	uint64_t slack = machine->arch == UNWIND_ARM64 ? 16 : 0;
	if (!frame_knows(frame, machine->fp) || !record || record % 8)
		return STEP_FAILED;
	if (record + slack < frame->floor) // Unless it is on another stack, it leads backwards.
		return record < machine->stack_start ? STEP_OFF_COPY : STEP_FAILED;
	if (!machine_read(machine, record, &above) || !machine_read(machine, record + 8, &pc))
		return STEP_OFF_COPY;
	if (above == record)
		return STEP_FAILED;
	frame->known = 0; // Nothing says where the other registers were saved.
	set_register(frame, machine->fp, above);
	frame->floor = record + 16;
	if (machine->arch == UNWIND_X86_64)
		set_register(frame, machine->sp, frame->floor);
	frame->pc = pc & machine->address_mask;
	frame->interrupted = false;
	return STEP_DONE;
}

enum step frame_step_signal(struct frame *frame, const struct machine *machine)
{
	bool x86 = machine->arch == UNWIND_X86_64;
	size_t count = x86 ? ARRAY_SIZE(x86_signal_order) : PC + 1;
	uint64_t saved = frame->floor + (x86 ? X86_SIGNAL_OFFSET : ARM64_SIGNAL_OFFSET);
	if (!frame_knows(frame, machine->sp))
		return STEP_FAILED;
	struct frame out = { 0 };
	for (size_t i = 0; i < count; i++) {
		uint64_t value;
		if (!machine_read(machine, saved + 8 * i, &value))
			return STEP_OFF_COPY;
		set_register(&out, x86 ? x86_signal_order[i] : i, value);
	}
	mark_interrupted(&out, machine);
	*frame = out;
	return STEP_DONE;
}
