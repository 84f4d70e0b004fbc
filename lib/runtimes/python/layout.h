// What the scout tells BPF: where CPython keeps things, and which processes run it.
#pragma once

#include "runtimes/python/format.h"

// The same in every version so far. tests/e2e/test_python_tables.py checks these too.
#define PYTHON_OBJECT_TYPE 8
#define PYTHON_OBJECT_SIZE 16 // Of a string, tuple or bytes.
#define PYTHON_TUPLE_ITEMS 24
#define PYTHON_BYTES_DATA 32
#define PYTHON_TEXT_STATE 32
#define PYTHON_TEXT_WIDTH(state) ((state) >> 2 & 7)
#define PYTHON_TEXT_COMPACT 0x20
#define PYTHON_TEXT_ASCII 0x40
#define PYTHON_TYPE_BASIC_SIZE 32
#define PYTHON_TYPE_FLAGS 168
#define PYTHON_TYPE_DICT 264
#define PYTHON_TYPE_MRO 344
#define PYTHON_FLAG_TEXT (1ULL << 28)
#define PYTHON_FLAG_TYPE (1ULL << 31)
#define PYTHON_DICT_KEYS 32
#define PYTHON_OWNER_C_STACK 3 // And those above it.

// Offsets on the way from _PyRuntime to a thread's frame.
struct python_route {
	__u16 interpreters;
	__u16 interpreter_next, interpreter_threads;
	__u16 thread_next, thread_id;
	__u16 thread_frame; // 0 if only the thread's cframe leads to it.
};

#define PYTHON_MAX_STRUCT 256 // Bytes of a frame or a code object that are read.

// Offsets and sizes. Those that a version lacks are 0.
struct python_layout {
	__u8 style, line_format;
	__u8 instruction_size; // The unit of an index; 0 if frames point at their instruction.
	__u16 thread_cframe, cframe_frame, cframe_previous;
	__u16 frame_size, frame_previous, frame_code, frame_instruction;
	__u16 frame_entry; // The flag or the owner, by the style.
	__u16 code_size; // Where frames point at instructions, these follow.
	__u16 code_name, code_file, code_lines, code_first_line, code_first_traceable;
	__u16 ascii_size, text_size; // Of the headers of compact strings.

	// Where code_name is not qualified: the ways to a frame's function.
	__u16 function_size, function_code, function_name;
	__u16 frame_generator, frame_values, frame_locals, generator_name;
	__u16 code_stack_size, code_local_count, code_cell_arguments;
};

#define PYTHON_MAX_LAYOUTS 32
#define PYTHON_MAX_IMAGES 4096
#define PYTHON_MAX_INSTANCES 4

// A process and its forks. An exec changes these and a fork does not, so neither needs watching,
// and pids do not come into it.
struct python_image {
	__u64 start_code, end_code, start_stack;
};

// One copy of CPython in memory.
struct python_instance {
	__u64 runtime; // The address of _PyRuntime; 0 for no instance.
	__u32 version;
	__u8 layout, refusal;
	struct python_route route;
	__u8 unused[6];
};

// Forks that each load the library may have it in different places. The newest is first.
struct python_process {
	__u64 secret;
	struct python_instance instances[PYTHON_MAX_INSTANCES];
};
