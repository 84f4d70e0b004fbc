#include "runtimes/hotspot/walk.h"

#define BIT(number) (UINT64_C(1) << (number))
#define MAX_FRAME_BYTES MIB

// In rising order of merit.
enum outcome {
	REFUTED,
	UNCHECKED, // What would tell is not in the copy, or could not be read.
	CONFIRMED,
};

static const struct answer *ask(const struct java_walk *walk, enum question_kind kind,
				uint64_t address, uint64_t bytecode)
{
	struct question question = { kind, .address = address, .bytecode = bytecode };
	return answers_find(walk->answers, walk->sample, walk->library, question);
}

static enum step evaluate(const struct java_walk *walk, const struct frame *frame,
			  struct spot_value value, uint64_t *out)
{
	if (value.how == CFI_LOST || value.base >= CFI_REGISTERS || !frame_knows(frame, value.base))
		return STEP_FAILED;
	*out = frame->registers[value.base] + (uint64_t)value.offset;
	if (value.how == CFI_VALUE)
		return STEP_DONE;
	if (*out - frame->floor > MAX_FRAME_BYTES)
		return STEP_FAILED;
	return machine_read(walk->machine, *out, out) ? STEP_DONE : STEP_OFF_COPY;
}

static bool read_slot(const struct java_walk *walk, const struct frame *frame, int32_t slot,
		      uint64_t *out)
{
	struct spot_value value = { CFI_LOAD, CFI_X86_FP, .offset = slot };
	return evaluate(walk, frame, value, out) == STEP_DONE;
}

static enum step take_way(const struct java_walk *walk, const struct frame *frame,
			  const struct spot_way *way, struct frame *caller)
{
	uint64_t sp, pc, fp = 0;
	enum step step = evaluate(walk, frame, way->sp, &sp);
	if (step != STEP_DONE)
		return step;
	if (sp % 8 || sp - frame->floor > MAX_FRAME_BYTES ||
	    (sp == frame->floor && !frame->interrupted))
		return STEP_FAILED;
	if ((step = evaluate(walk, frame, way->pc, &pc)) != STEP_DONE)
		return step;
	// Java code saves no other register for its caller.
	caller->known = BIT(CFI_X86_SP);
	if (evaluate(walk, frame, way->fp, &fp) == STEP_DONE)
		caller->known |= BIT(CFI_X86_FP);
	caller->registers[CFI_X86_SP] = caller->floor = sp;
	caller->registers[CFI_X86_FP] = fp;
	caller->pc = pc;
	caller->interrupted = false;
	return STEP_DONE;
}

static const struct answer *ask_about(const struct java_walk *walk, const struct frame *frame)
{
	const struct answer *answer =
		ask(walk, frame->interrupted ? ASK_INTERRUPTED : ASK_RETURN, frame->pc, 0);
	for (const struct answer *each = answer; each; each = each->other) {
		uint64_t pc;
		if (each->spot.role == SPOT_DEOPTIMIZED &&
		    evaluate(walk, frame, each->spot.subject, &pc) == STEP_DONE &&
		    frame->pc - pc < BLOB_MAX_BYTES)
			return ask(walk, ASK_RETURN, pc, 0);
	}
	return answer;
}

static enum outcome find_caller(const struct java_walk *walk, const struct frame *frame,
				const struct spot *spot, bool thorough, struct frame *caller);

// NOLINTNEXTLINE(misc-no-recursion): it looks one frame further at most.
static enum outcome judge_caller(const struct java_walk *walk, const struct frame *caller,
				 const struct spot *callee, bool thorough)
{
	const struct answer *answer = ask_about(walk, caller);
	bool stub = callee->role == SPOT_STUB;
	if (answer->spot.role == SPOT_UNKNOWN)
		return UNCHECKED;
	if (answer->spot.role == SPOT_FOREIGN)
		return stub && space_find(walk->sample->process->space, caller->pc - 1) ? CONFIRMED
											: REFUTED;
	unsigned wanted = SPOT_CALLS_JAVA | (stub ? SPOT_AFTER_CALL : 0);
	for (; answer; answer = answer->other) {
		struct frame next;
		if (((answer->spot.flags & wanted) || (callee->flags & SPOT_ANY_CALLER)) &&
		    (!thorough || !answer->spot.way_count ||
		     find_caller(walk, caller, &answer->spot, false, &next) != REFUTED))
			return CONFIRMED;
	}
	return REFUTED;
}

// NOLINTNEXTLINE(misc-no-recursion)
static enum outcome find_caller(const struct java_walk *walk, const struct frame *frame,
				const struct spot *spot, bool thorough, struct frame *caller)
{
	uint64_t call_sp; // It is set only while the frame's method calls another.
	if ((spot->flags & SPOT_MAY_BE_GONE) &&
	    (!read_slot(walk, frame, SLOT_CALL_SP, &call_sp) || call_sp))
		return REFUTED;
	// A stack is littered with old return addresses, so a guess must lead on as well.
	thorough &= spot->way_count > 1;
	for (size_t i = 0; i < spot->way_count; i++) {
		enum step step = take_way(walk, frame, &spot->ways[i], caller);
		if (step == STEP_OFF_COPY)
			return UNCHECKED;
		enum outcome outcome =
			step == STEP_DONE ? judge_caller(walk, caller, spot, thorough) : REFUTED;
		if (outcome != REFUTED)
			return outcome;
	}
	return REFUTED;
}

static struct site *name_interpreted(const struct java_walk *walk, const struct frame *frame,
				     const struct spot *spot)
{
	uint64_t method, bytecode = ANSWERS_NO_BYTECODE;
	if (evaluate(walk, frame, spot->subject, &method) != STEP_DONE)
		return NULL;
	if (!(spot->flags & SPOT_UNFINISHED)) {
		// The frame's own is as of its last call. The register has other uses during one.
		struct site *site = NULL;
		if (frame->interrupted && frame_knows(frame, SPOT_BYTECODE_REGISTER))
			site = ask(walk, ASK_BYTECODE, method,
				   frame->registers[SPOT_BYTECODE_REGISTER])
				       ->site;
		if (site || !read_slot(walk, frame, SLOT_BYTECODE, &bytecode))
			return site;
	}
	return ask(walk, ASK_BYTECODE, method, bytecode)->site;
}

static struct java_frame from_answer(const struct java_walk *walk, const struct answer *answer)
{
	const struct spot *spot = &answer->spot;
	if (spot->role != SPOT_FOREIGN && spot->role != SPOT_UNKNOWN)
		return (struct java_frame){ answer->site,
					    spot->role == SPOT_COMPILED ? FRAME_JAVA : FRAME_JIT };
	struct java_frame frame = { .lost = spot->role == SPOT_UNKNOWN ||
					    (spot->flags & SPOT_LOST) };
	if (answer->site)
		frame.notice =
			strtab_text(&walk->answers->sites.texts, answer->site->frames[0].name);
	return frame;
}

enum unwind_advice java_step(const struct java_walk *walk, struct frame *frame,
			     struct java_frame *out)
{
	const struct answer *answer = ask_about(walk, frame);
	*out = from_answer(walk, answer);
	if (answer->spot.role == SPOT_FOREIGN || answer->spot.role == SPOT_UNKNOWN)
		return answer->spot.role == SPOT_FOREIGN ? UNWIND_NO_ADVICE : UNWIND_AT_LOSS;

	struct frame caller = *frame, rival = *frame;
	enum outcome outcome = find_caller(walk, frame, &answer->spot, true, &caller);
	bool doubtful = outcome == REFUTED && !(answer->spot.flags & SPOT_CERTAIN);
	if (answer->other) {
		enum outcome other = find_caller(walk, frame, &answer->other->spot, true, &rival);
		doubtful = other == outcome;
		if (other > outcome) {
			answer = answer->other;
			outcome = other;
			caller = rival;
			*out = from_answer(walk, answer);
		}
	}
	if (doubtful) {
		*out = (struct java_frame){ .lost = true };
		return UNWIND_AT_LOSS;
	}
	if (answer->spot.role == SPOT_INTERPRETED) {
		struct site *site =
			outcome == REFUTED ? NULL : name_interpreted(walk, frame, &answer->spot);
		if (site)
			*out = (struct java_frame){ site, FRAME_JAVA };
		out->lost = !site && outcome == CONFIRMED;
	}
	if (outcome == CONFIRMED) {
		*frame = caller;
		return UNWIND_STEPPED;
	}
	// Unless the copy has ended, or the rest is in the heap.
	out->lost |= answer->spot.way_count && (outcome == REFUTED || caller.pc != frame->pc);
	return UNWIND_AT_LOSS;
}

struct java_frame java_name(const struct java_walk *walk, uint64_t pc, bool interrupted)
{
	const struct answer *answer = ask(walk, interrupted ? ASK_INTERRUPTED : ASK_RETURN, pc, 0);
	if (answer->other || answer->spot.role == SPOT_DEOPTIMIZED ||
	    (answer->spot.role == SPOT_COMPILED && !interrupted &&
	     !(answer->spot.flags & SPOT_AFTER_CALL)))
		return (struct java_frame){ .lost = true };
	return from_answer(walk, answer);
}
