// Finds the qualified name of a frame's function, where neither the frame nor its code leads to it.
// It looks where the function is likely to be, and believes only one whose code is the frame's.
#pragma once

#include "bpf/python_work.bpf.h"

#define PYTHON_MAX_VALUES 64
#define PYTHON_MAX_CLASSES 32
#define PYTHON_MAX_CELLS 8
#define PYTHON_MAX_SEARCH 1024 // Steps for one function.
#define PYTHON_SEARCH_BUDGET 8192 // For one sample.

// Bound methods, class and static methods, and properties hold their functions in these words.
#define PYTHON_WRAPPED 16
#define PYTHON_WRAPPED_SETTER 24

// A dictionary's keys in 3.9 and 3.10. An index of `size` slots follows, and then the entries.
struct python_keys {
	__u64 references, size, lookup, usable, entries;
};

struct python_entry {
	__u64 hash, key, value;
};

static __always_inline bool python_try_function(const struct python_walk *walk, __u64 object)
{
	struct python_work *work = walk->work;
	if (python_word(walk, object + work->layout.function_code) != work->code ||
	    python_word(walk, python_word(walk, object + PYTHON_OBJECT_TYPE) +
				      PYTHON_TYPE_BASIC_SIZE) != work->layout.function_size)
		return false;
	work->search.found = python_word(walk, object + work->layout.function_name);
	return true;
}

static __always_inline bool python_try_callable(const struct python_walk *walk, __u64 object)
{
	return python_try_function(walk, object) ||
	       python_try_function(walk, python_word(walk, object + PYTHON_WRAPPED));
}

// A caller keeps what it calls, and the arguments, on its value stack until the call returns.
static long python_try_value(__u32 index, struct python_walk *walk)
{
	struct python_search *search = &walk->work->search;
	if (index >= search->slots_left || !search->steps_left)
		return 1;
	search->steps_left--;
	return python_try_callable(walk, python_word(walk, search->slot + index * 8ULL));
}

static __always_inline void python_open_class(const struct python_walk *walk)
{
	struct python_search *search = &walk->work->search;
	__u64 dict = python_word(walk, python_word(walk, search->class_slot) + PYTHON_TYPE_DICT);
	__u64 at = python_word(walk, dict + PYTHON_DICT_KEYS);
	struct python_keys keys;
	read_user(walk->task, &keys, sizeof(keys), at);
	search->slot = at + sizeof(keys) + keys.size * (keys.size > 0xff ? 2 : 1);
	search->slots_left = keys.size > 0xffff ? 0 : keys.entries;
	search->class_slot += 8;
	search->classes_left--;
}

static long python_try_member(__attribute__((unused)) __u32 index, struct python_walk *walk)
{
	struct python_work *work = walk->work;
	struct python_search *search = &work->search;
	if (!search->steps_left || (!search->slots_left && !search->classes_left))
		return 1;
	search->steps_left--;
	if (!search->slots_left) {
		python_open_class(walk);
		return 0;
	}
	struct python_entry entry;
	read_user(walk->task, &entry, sizeof(entry), search->slot);
	search->slot += sizeof(entry);
	search->slots_left--;
	// Both names are interned.
	return entry.key == PYTHON_FIELD(__u64, work->code_copy, work->layout.code_name) &&
	       (python_try_callable(walk, entry.value) ||
		python_try_function(walk, python_word(walk, entry.value + PYTHON_WRAPPED_SETTER)));
}

// An argument that a closure uses has moved to a cell, after the other variables.
static long python_try_cell(__u32 index, struct python_walk *walk)
{
	struct python_work *work = walk->work;
	const struct python_layout *layout = &work->layout;
	__u64 arguments = PYTHON_FIELD(__u64, work->code_copy, layout->code_cell_arguments);
	if (python_word(walk, arguments + index * 8ULL))
		return 0;
	__u64 slot = PYTHON_FIELD(__u32, work->code_copy, layout->code_local_count) + (__u64)index;
	__u64 cell = python_word(walk, work->frame + layout->frame_locals + slot * 8);
	work->search.slot = python_word(walk, cell + PYTHON_WRAPPED);
	return 1;
}

// For a method that C calls, such as __init__: the classes of its first argument.
static __always_inline void python_search_classes(struct python_walk *walk)
{
	struct python_work *work = walk->work;
	struct python_search *search = &work->search;
	search->slot = python_word(walk, work->frame + work->layout.frame_locals);
	if (!search->slot)
		bpf_loop(PYTHON_MAX_CELLS, python_try_cell, walk, 0);
	__u64 type = python_word(walk, search->slot + PYTHON_OBJECT_TYPE);
	if (python_word(walk, type + PYTHON_TYPE_FLAGS) & PYTHON_FLAG_TYPE)
		type = search->slot;
	__u64 classes = python_word(walk, type + PYTHON_TYPE_MRO);
	__u64 count = python_word(walk, classes + PYTHON_OBJECT_SIZE);
	search->class_slot = classes + PYTHON_TUPLE_ITEMS;
	search->classes_left = count < PYTHON_MAX_CLASSES ? count : PYTHON_MAX_CLASSES;
	search->slots_left = 0;
	bpf_loop(PYTHON_MAX_SEARCH, python_try_member, walk, 0);
}

// The address of the name for work->frame, or 0.
static __always_inline __u64 python_function_name(struct python_walk *walk)
{
	struct python_work *work = walk->work;
	const struct python_layout *layout = &work->layout;
	__u64 generator = PYTHON_FIELD(__u64, work->frame_copy, layout->frame_generator);
	if (generator)
		return python_word(walk, generator + layout->generator_name);

	__u64 caller = PYTHON_FIELD(__u64, work->frame_copy, layout->frame_previous);
	__u64 callers_code = python_word(walk, caller + layout->frame_code);
	work->search.found = 0;
	work->search.slot = python_word(walk, caller + layout->frame_values);
	work->search.slots_left = (__u32)python_word(walk, callers_code + layout->code_stack_size);
	bpf_loop(PYTHON_MAX_VALUES, python_try_value, walk, 0);
	if (!work->search.found)
		python_search_classes(walk);
	return work->search.found;
}
