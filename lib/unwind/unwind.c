#include "unwind/unwind.h"

#include "base/cursor.h"
#include "base/mem.h"
#include "unwind/frame.h"

#define RETURN_SITE (CFI_ENDS_CALL | CFI_BEFORE_SIGRETURN | CFI_BEFORE_ROOT)
#define MAX_SEARCH_BYTES 8192

struct walk {
	const struct unwind_input *input;
	unwind_lookup *lookup;
	void *context;
	struct machine machine;
	struct frame frame;
	uint64_t first_record; // The sampled frame pointer.
	const struct cfi_rule *rule; // The frame's. Each lookup ends the life of the one before.
	uint64_t *addresses;
	size_t count, capacity;
};

// Code that cannot be read might hold a call anywhere.
static const struct cfi_rule unread_code = { .method = CFI_FRAME_POINTER, .flags = CFI_ENDS_CALL };

static uint64_t frame_address(const struct frame *frame)
{
	return frame->pc - !frame->interrupted;
}

// Finds the frame's rule, and says whether the frame is to be believed.
static bool enter_frame(struct walk *walk, bool guessed)
{
	enum unwind_place place =
		walk->lookup(walk->context, frame_address(&walk->frame), &walk->rule);
	if (place != UNWIND_RULE)
		walk->rule = &unread_code;
	return place != UNWIND_UNMAPPED && (!guessed || (walk->rule->flags & RETURN_SITE));
}

static bool has_null_frame_pointer(const struct walk *walk)
{
	return frame_knows(&walk->frame, walk->machine.fp) &&
	       !walk->frame.registers[walk->machine.fp];
}

static bool is_root(const struct walk *walk)
{
	const struct frame *frame = &walk->frame;
	unsigned flags = walk->rule->flags;
	if (walk->rule->method == CFI_ROOT ||
	    ((flags & CFI_ROOT_IF_NO_FRAME) && has_null_frame_pointer(walk)))
		return true;
	if (!frame->interrupted)
		return flags & CFI_BEFORE_ROOT;
	return (flags & CFI_AFTER_CLONE) && frame_knows(frame, 0) && !frame->registers[0];
}

static uint64_t known_register(const struct walk *walk, unsigned number)
{
	return frame_knows(&walk->frame, number) ? walk->frame.registers[number] : 0;
}

// Adds the frame. False when that ends the walk, as *end then says.
static bool add_frame(struct walk *walk, enum unwind_end *end)
{
	*end = UNWIND_TOO_DEEP;
	if (walk->count == walk->capacity)
		return false;
	if (walk->input->positions)
		walk->input->positions[walk->count] =
			(struct unwind_position){ known_register(walk, walk->machine.sp),
						  known_register(walk, walk->machine.fp) };
	// Each frame's place depends on the last, so the reads would otherwise wait in turn.
	uint64_t depth = walk->frame.floor - walk->machine.stack_start;
	for (uint64_t at = depth + 128; at < MIN(depth + 512, walk->machine.stack_size); at += 64)
		__builtin_prefetch(walk->machine.stack + at);
	// The byte before a trampoline belongs to some other function.
	bool exact = walk->rule->flags & (CFI_BEFORE_SIGRETURN | CFI_BEFORE_ROOT);
	walk->addresses[walk->count++] = exact ? walk->frame.pc : frame_address(&walk->frame);
	*end = UNWIND_ROOT;
	return !is_root(walk);
}

static bool in_trampoline(const struct walk *walk)
{
	return walk->rule->method == CFI_SIGRETURN ||
	       (!walk->frame.interrupted && (walk->rule->flags & CFI_BEFORE_SIGRETURN));
}

static bool keeps_frame_record(const struct walk *walk)
{
	return !in_trampoline(walk) && (walk->rule->method == CFI_FRAME_POINTER ||
					rule_keeps_frame_record(walk->rule, &walk->machine));
}

// The kernel's chain began with the sampled frame pointer, whatever that held. It is sound only if
// it came to this frame's record. Returns the index of that record's return address, or 0.
static size_t join_chain(const struct walk *walk)
{
	const struct machine *machine = &walk->machine;
	uint64_t record = walk->first_record;
	if (!frame_knows(&walk->frame, machine->fp))
		return 0;
	for (size_t at = 1; at < walk->input->chain_count; at++) {
		if (record == walk->frame.registers[machine->fp])
			return at;
		uint64_t pc;
		if (!machine_read(machine, record + 8, &pc) ||
		    ((pc ^ load_u64(walk->input->chain, at)) & machine->address_mask) ||
		    !machine_read(machine, record, &record))
			break;
	}
	return 0;
}

// Goes on past the copy for as long as each function is one that keeps a frame record.
static enum unwind_end follow_chain(struct walk *walk)
{
	enum unwind_end end;
	size_t at = join_chain(walk);
	for (; at && at < walk->input->chain_count && keeps_frame_record(walk); at++) {
		walk->frame.pc = load_u64(walk->input->chain, at) & walk->machine.address_mask;
		walk->frame.interrupted = false;
		walk->frame.known = 0;
		if (!enter_frame(walk, true))
			break;
		if (!add_frame(walk, &end))
			return end;
	}
	return UNWIND_COPY_ENDED;
}

static enum step step_and_enter(struct walk *walk, enum step step, bool guessed)
{
	return step == STEP_DONE && !enter_frame(walk, guessed) ? STEP_FAILED : step;
}

static enum step step_by_trace(struct walk *walk)
{
	// Where a call seems to end, the trace began at the next byte. It holds for a return
	// address.
	if (!walk->frame.interrupted || !(walk->rule->flags & CFI_ENDS_CALL)) {
		struct frame before = walk->frame;
		enum step step = frame_step_rule(&walk->frame, &walk->machine, walk->rule);
		step = step_and_enter(walk, step, true);
		if (step != STEP_FAILED)
			return step;
		walk->frame = before;
	}
	walk->rule = &unread_code;
	return step_and_enter(walk, frame_step_pointer(&walk->frame, &walk->machine), true);
}

// OpenSSL's SHA-2 keeps its old stack pointer below the new one, where perf does not copy. There is
// a second copy in the frame: a word that points a little further up, at a return address.
static enum step step_past_red_zone(struct walk *walk)
{
	struct frame before = walk->frame;
	struct cfi_rule rule = *walk->rule;
	for (rule.cfa_offset = 0; rule.cfa_offset < MAX_SEARCH_BYTES; rule.cfa_offset += 8) {
		uint64_t slot = before.floor + rule.cfa_offset, word;
		if (!machine_read(&walk->machine, slot, &word))
			break;
		if (word <= slot || word - slot > MAX_SEARCH_BYTES)
			continue;
		enum step step = frame_step_rule(&walk->frame, &walk->machine, &rule);
		if (step_and_enter(walk, step, true) == STEP_DONE)
			return STEP_DONE;
		walk->frame = before;
	}
	return STEP_FAILED;
}

static enum step step_by_table(struct walk *walk)
{
	const struct cfi_rule *rule = walk->rule;
	if (walk->count == 1 && rule->cfa_loads && rule->cfa_base == walk->machine.sp &&
	    rule->cfa_offset < 0 && !rule->cfa_scale)
		return step_past_red_zone(walk);
	return step_and_enter(walk, frame_step_rule(&walk->frame, &walk->machine, rule), false);
}

static enum step step_to_caller(struct walk *walk)
{
	struct frame *frame = &walk->frame;
	if (in_trampoline(walk))
		return step_and_enter(walk, frame_step_signal(frame, &walk->machine), false);
	switch (walk->rule->method) {
	case CFI_TABLE:
		return step_by_table(walk);
	case CFI_TRACED:
		return step_by_trace(walk);
	default:
		return step_and_enter(walk, frame_step_pointer(frame, &walk->machine), true);
	}
}

static enum unwind_advice ask_guide(struct walk *walk)
{
	if (walk->rule != &unread_code || !walk->input->guide)
		return UNWIND_NO_ADVICE;
	return walk->input->guide(walk->context, walk->count - 1, &walk->frame, &walk->machine);
}

static enum unwind_end walk_stack(struct walk *walk)
{
	if (!frame_init(&walk->frame, &walk->machine, walk->input))
		return UNWIND_STUCK;
	walk->first_record = walk->frame.registers[walk->machine.fp];
	enter_frame(walk, false); // The sampled address is real, mapped or not.
	enum unwind_end end;
	while (add_frame(walk, &end)) {
		enum unwind_advice advice = ask_guide(walk);
		if (advice == UNWIND_AT_ROOT || advice == UNWIND_AT_LOSS)
			return advice == UNWIND_AT_ROOT ? UNWIND_ROOT : UNWIND_STUCK;
		enum step step = advice == UNWIND_STEPPED ? step_and_enter(walk, STEP_DONE, false)
							  : step_to_caller(walk);
		if (step != STEP_DONE)
			return step == STEP_OFF_COPY ? follow_chain(walk) : UNWIND_STUCK;
	}
	return end;
}

enum unwind_end unwind_stack(const struct unwind_input *input, unwind_lookup *lookup, void *context,
			     uint64_t *addresses, size_t capacity, size_t *count)
{
	struct walk walk = { .input = input,
			     .lookup = lookup,
			     .context = context,
			     .addresses = addresses,
			     .capacity = capacity };
	enum unwind_end end = walk_stack(&walk);
	*count = walk.count;
	return end;
}
