// What the parts of the Python walker share.
#pragma once

#include "bpf/draft.bpf.h"
#include "runtimes/python/layout.h"

#define PYTHON_TEXT_MASK 0x7ff // Covers the parts before the lines.
#define PYTHON_PARTS_MASK 0x3fff // Covers them all.

struct python_code_record {
	struct assist_head head;
	struct assist_section section;
	struct python_code code;
	// Offsets are masked and not compared, as Linux 6.1 forgets a comparison of what was
	// spilled.
	__u8 parts[PYTHON_PARTS_MASK + 1 + PYTHON_MAX_NAME + 8];
};

// The search for a frame's function.
struct python_search {
	__u64 found;
	__u64 slot, slots_left; // Of a value stack, or of a dictionary's entries.
	__u64 class_slot, classes_left;
	__u64 steps_left; // For the whole sample.
};

// All that changes during a walk. It is in a map, whose contents the verifier does not follow, so
// that it checks each loop's body only once or twice. That also spares the 512 bytes of stack.
struct python_work {
	struct python_stack head;
	struct python_instance instance;
	struct python_layout layout;
	__u64 secret, thread_key, thread_pointer, now;

	// Where the walk stands. It goes on from the first of these that is not 0.
	__u64 frame, thread, interpreter, instances_left;
	__u64 cframe;
	__u64 thread_list; // Where to go on if `thread` was only a guess.
	__u32 alone; // The process has one interpreter.
	__u32 settled; // The innermost evaluator's frames have been checked.
	__u64 first_frame, group; // In the draft: the first, and the first that has no anchor yet.

	__u64 code, code_id; // The latest.
	__u64 code_type, text_type; // Those that have been checked.
	__u64 sent_bytes;
	__u64 hash, used; // Of the record's parts.
	struct python_search search;

	// Everything above starts at 0.
	__u64 frame_copy[PYTHON_MAX_STRUCT / 8], code_copy[PYTHON_MAX_STRUCT / 8];
	__u64 text_copy[PYTHON_TEXT_STATE / 8 + 1];
	struct python_code_record record;
};

struct python_walk {
	void *ctx;
	struct task_struct *task;
	struct draft *draft;
	struct python_work *work;
	const struct python_process *process;
};

// 0 if it cannot be read.
static __always_inline __u64 python_word(const struct python_walk *walk, __u64 address)
{
	__u64 word;
	read_user(walk->task, &word, sizeof(word), address);
	return word;
}

// The mask changes nothing in a sound layout. It shows the verifier that the field is in the copy.
#define PYTHON_FIELD(type, copy, offset) \
	(*(const type *)((const __u8 *)(copy) + ((offset) & (PYTHON_MAX_STRUCT - sizeof(type)))))

static __always_inline bool python_copy(const struct python_walk *walk, __u64 *copy, __u64 size,
					__u64 address)
{
	return read_user(walk->task, copy, size & (PYTHON_MAX_STRUCT - 1), address);
}

static __always_inline __u64 python_mix(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 29;
}
