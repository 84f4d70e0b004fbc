// Adds a thread's Python frames to a record. All that it reads is hostile, and may be half written:
// the thread can be stopped at any instruction.
#pragma once

#include "bpf/python_code.bpf.h"

#define PYTHON_MAX_STEPS 6144 // Threads looked at, and frames.
#define PYTHON_THREAD_SLOTS 8192
#define PYTHON_ADDRESS_BITS 48
#define PYTHON_POINTER_TAGS 7ULL

// pthread_self() is the thread pointer on x86-64. On arm64 the C library's structure lies below it.
#ifdef __TARGET_ARCH_x86
#define PYTHON_THREAD_DISTANCE 0
#else
#define PYTHON_THREAD_DISTANCE 4096
#endif

// The walk borrows the far end of the draft, which the copy of the stack has yet to reach.
#define PYTHON_WORK_OFFSET ((sizeof((struct draft *)0)->bytes - sizeof(struct python_work)) & ~7UL)
#define PYTHON_SECTION_BYTES                                           \
	(sizeof(struct assist_section) + sizeof(struct python_stack) + \
	 PYTHON_MAX_FRAMES * sizeof(struct python_frame))

struct mm_struct___python {
	unsigned long start_code, end_code, start_stack;
} RELOCATED;

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, PYTHON_MAX_IMAGES);
	__type(key, struct python_image);
	__type(value, struct python_process);
} python_roster SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, PYTHON_MAX_LAYOUTS);
	__type(key, __u32);
	__type(value, struct python_layout);
} python_layouts SEC(".maps");

// Guesses at each thread's PyThreadState: its address, under the top of the thread's key.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, PYTHON_THREAD_SLOTS);
	__type(key, __u32);
	__type(value, __u64);
} python_threads SEC(".maps");

static __always_inline __u64 *python_thread_slot(const struct python_work *work)
{
	__u32 slot = work->thread_key % PYTHON_THREAD_SLOTS;
	return bpf_map_lookup_elem(&python_threads, &slot);
}

static __always_inline __u64 python_thread_tag(const struct python_work *work)
{
	return work->thread_key >> PYTHON_ADDRESS_BITS << PYTHON_ADDRESS_BITS;
}

// Returns whether the walk is over, as do the other steps.
static __always_inline bool python_open_instance(struct python_walk *walk)
{
	struct python_work *work = walk->work;
	if (!work->instances_left || walk->draft->size > work->first_frame)
		return true;
	__u64 index = PYTHON_MAX_INSTANCES - work->instances_left--;
	barrier_var(index);
	work->instance = walk->process->instances[index % PYTHON_MAX_INSTANCES];
	__u32 number = work->instance.layout;
	const struct python_layout *layout = bpf_map_lookup_elem(&python_layouts, &number);
	if (!work->instance.runtime || !layout)
		return true;
	work->layout = *layout;
	work->code = work->code_type = work->text_type = 0;
	work->head.version = work->instance.version;
	work->head.style = layout->style;
	work->head.refusal = work->instance.refusal;
	if (work->instance.refusal)
		return false;
	const struct python_route *route = &work->instance.route;
	work->interpreter = python_word(walk, work->instance.runtime + route->interpreters);
	work->alone = true;
	return false;
}

// A thread has a state in each interpreter that it has entered. The newest comes first.
static __always_inline bool python_open_interpreter(struct python_walk *walk)
{
	struct python_work *work = walk->work;
	const struct python_route *route = &work->instance.route;
	work->thread = python_word(walk, work->interpreter + route->interpreter_threads);
	work->interpreter = python_word(walk, work->interpreter + route->interpreter_next);
	const __u64 *slot = python_thread_slot(work);
	__u64 guess = slot ? *slot ^ python_thread_tag(work) : 0;
	if (work->interpreter)
		work->alone = false;
	if (work->alone && guess && !(guess >> PYTHON_ADDRESS_BITS)) {
		work->thread_list = work->thread;
		work->thread = guess;
	}
	return false;
}

// A state that has no frame may be a freed one, or one that this thread has made for another.
static __always_inline bool python_try_thread(struct python_walk *walk)
{
	struct python_work *work = walk->work;
	const struct python_route *route = &work->instance.route;
	const struct python_layout *layout = &work->layout;
	__u64 thread = work->thread, id = python_word(walk, thread + route->thread_id);
	if (id && work->thread_pointer - id <= PYTHON_THREAD_DISTANCE) {
		work->cframe = layout->thread_cframe
				       ? python_word(walk, thread + layout->thread_cframe)
				       : 0;
		work->frame = python_word(walk, route->thread_frame
							? thread + route->thread_frame
							: work->cframe + layout->cframe_frame);
	}
	if (work->frame) {
		__u64 *slot = python_thread_slot(work);
		if (slot)
			*slot = thread ^ python_thread_tag(work);
		work->thread = 0;
		work->settled = route->thread_frame != 0;
		work->group = walk->draft->size;
	} else {
		work->thread = work->thread_list ? work->thread_list
						 : python_word(walk, thread + route->thread_next);
	}
	work->thread_list = 0;
	return false;
}

// An evaluator shows its frames a moment before it has linked them. Where there are cframes, these
// still lead to its callers'.
static __always_inline bool python_stumble(struct python_walk *walk)
{
	struct python_work *work = walk->work;
	if (work->settled) {
		work->head.flags |= PYTHON_LACKS_OUTER;
		return true;
	}
	work->settled = true;
	work->head.flags |= PYTHON_LACKS_INNER;
	walk->draft->size = work->group;
	work->cframe = python_word(walk, work->cframe + work->layout.cframe_previous);
	work->frame = python_word(walk, work->cframe + work->layout.cframe_frame);
	return false;
}

// Says that the frames since the last anchor are run by the evaluator that has this on its stack.
static __always_inline void python_anchor(struct python_walk *walk, __u64 address)
{
	struct draft *draft = walk->draft;
	struct python_frame *last = draft_at(draft, draft->size - sizeof(*last));
	if (draft->size > walk->work->group)
		last->anchor = address;
	walk->work->group = draft->size;
}

static __always_inline void python_add_frame(struct python_walk *walk)
{
	struct python_work *work = walk->work;
	const struct python_layout *layout = &work->layout;
	struct python_frame frame = { work->code_id };
	if (layout->instruction_size) {
		frame.instruction =
			PYTHON_FIELD(__u32, work->frame_copy, layout->frame_instruction) *
			layout->instruction_size;
	} else {
		frame.instruction =
			PYTHON_FIELD(__u64, work->frame_copy, layout->frame_instruction) -
			work->code - layout->code_size;
		// As in a traceback, frames that have not begun are left out. Some are shims.
		if (frame.instruction >> 1 <
		    PYTHON_FIELD(__s32, work->code_copy, layout->code_first_traceable))
			return;
	}
	*(struct python_frame *)draft_end(walk->draft) = frame;
	walk->draft->size += sizeof(frame);
}

// `anchor` is 0 unless this is the last of an evaluator's frames.
static __always_inline bool python_leave_frame(struct python_walk *walk, __u64 anchor)
{
	struct python_work *work = walk->work;
	const struct python_layout *layout = &work->layout;
	work->frame = PYTHON_FIELD(__u64, work->frame_copy, layout->frame_previous);
	if (!anchor)
		return !work->frame && layout->style != PYTHON_FRAME_OBJECTS &&
		       python_stumble(walk);
	__u64 outer = work->cframe ? python_word(walk, work->cframe + layout->cframe_previous) : 0;
	bool linked = python_word(walk, outer + layout->cframe_frame) == work->frame;
	if (!linked && !work->settled)
		return python_stumble(walk);
	// throw() links in each generator that it passes through, with the flag of its last run.
	if (!linked && work->frame && layout->style == PYTHON_ENTRY_FLAGS)
		return false;
	python_anchor(walk, anchor);
	work->settled = true;
	work->cframe = outer;
	return false;
}

static __always_inline bool python_take_frame(struct python_walk *walk)
{
	struct python_work *work = walk->work;
	const struct python_layout *layout = &work->layout;
	if (!python_copy(walk, work->frame_copy, layout->frame_size, work->frame))
		return python_stumble(walk);
	if (layout->style == PYTHON_ENTRY_FRAMES &&
	    PYTHON_FIELD(__u8, work->frame_copy, layout->frame_entry) >= PYTHON_OWNER_C_STACK)
		return python_leave_frame(walk, work->frame);
	if (walk->draft->size - work->first_frame >=
	    PYTHON_MAX_FRAMES * sizeof(struct python_frame))
		return true;
	__u64 code =
		PYTHON_FIELD(__u64, work->frame_copy, layout->frame_code) & ~PYTHON_POINTER_TAGS;
	if (!code || code != work->code) {
		if (!python_take_code(walk, code))
			return python_stumble(walk);
		python_name_code(walk);
	}
	python_add_frame(walk);
	bool last = layout->style == PYTHON_FRAME_OBJECTS ||
		    (layout->style == PYTHON_ENTRY_FLAGS &&
		     PYTHON_FIELD(__u8, work->frame_copy, layout->frame_entry));
	return python_leave_frame(walk, last ? work->cframe : 0);
}

static long python_step(__attribute__((unused)) __u32 index, struct python_walk *walk)
{
	const struct python_work *work = walk->work;
	return work->frame	   ? python_take_frame(walk)
	       : work->thread	   ? python_try_thread(walk)
	       : work->interpreter ? python_open_interpreter(walk)
				   : python_open_instance(walk);
}

// With READS_OTHER_TASKS (see read_user()) the task is not the current one, so nothing is taken
// from that, or from the CPU.
static __always_inline void python_add(void *ctx, struct task_struct *task, struct draft *draft)
{
	const struct mm_struct___python *mm = (void *)task->mm;
	struct python_image image = { mm->start_code, mm->end_code, mm->start_stack };
	const struct python_process *process = bpf_map_lookup_elem(&python_roster, &image);
	if (!process || draft->size + PYTHON_SECTION_BYTES + 8 > PYTHON_WORK_OFFSET)
		return;
	struct python_work *work = (void *)draft->bytes + PYTHON_WORK_OFFSET;
	__builtin_memset(work, 0, __builtin_offsetof(struct python_work, frame_copy));
	work->secret = process->secret;
	work->thread_key = python_mix(python_mix(work->secret, task->pid), 0);
	work->thread_pointer = task_thread_pointer(task);
	work->now = bpf_ktime_get_ns();
	work->instances_left = PYTHON_MAX_INSTANCES;
	work->search.steps_left = PYTHON_SEARCH_BUDGET;

	__u64 start = section_begin(draft, PYTHON_STACK);
	draft->size += sizeof(work->head);
	work->first_frame = draft->size;
	struct python_walk walk = { ctx, task, draft, work, process };
	bpf_loop(PYTHON_MAX_STEPS, python_step, &walk, 0);
	if (work->frame || (work->thread && draft->size == work->first_frame))
		work->head.flags |= PYTHON_LACKS_OUTER;
	*(struct python_stack *)draft_at(draft, work->first_frame - sizeof(work->head)) =
		work->head;
	if (draft->size > work->first_frame || work->head.refusal || work->head.flags)
		section_end(draft, start);
	else
		draft->size = start;
}
