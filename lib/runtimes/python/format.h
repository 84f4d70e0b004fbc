// What BPF records of CPython. Kept recordings hold it: see perfdata/assist_format.h.
#pragma once

#include "perfdata/assist_format.h"

#define PYTHON_CODE_KIND ASSIST_RUNTIME_KINDS // A record with a PYTHON_CODE section.

enum python_section {
	PYTHON_STACK = ASSIST_RUNTIME_SECTIONS, // A python_stack, then frames, innermost first.
	PYTHON_CODE, // A python_code, then its parts.
};

// How a version's frames relate to the native frames of its evaluator.
enum python_style {
	PYTHON_FRAME_OBJECTS, // One each. An anchor may be that of a neighbouring frame.
	PYTHON_ENTRY_FLAGS, // Several share one, and the outermost of them is flagged.
	PYTHON_ENTRY_FRAMES, // Several share one, and a frame on the C stack follows them.
};

// Why an interpreter's frames are not read.
enum python_refusal {
	PYTHON_ACCEPTED,
	PYTHON_UNKNOWN_VERSION,
	PYTHON_FREE_THREADED,
	PYTHON_DEBUG_BUILD,
	PYTHON_UNKNOWN_BUILD,
};

enum python_stack_flag {
	PYTHON_LACKS_OUTER = 1, // Frames were too many, or one could not be read.
	PYTHON_LACKS_INNER = 2, // Those of the innermost evaluator could not be read.
};

struct python_stack {
	__u32 version; // As PY_VERSION_HEX, of which only the top half may be known; or 0.
	__u8 style, refusal, flags, unused;
};

struct python_frame {
	__u64 code; // The id of a python_code.
	__s32 instruction; // In bytes; negative before the first.
	// For the outermost frame that an evaluator runs, the low half of an address in that
	// evaluator's native frame. Otherwise, or if it is not known, 0.
	__u32 anchor;
};

#define PYTHON_MAX_FRAMES 1023

enum python_line_format { PYTHON_LNOTAB, PYTHON_LINE_RANGES, PYTHON_LOCATIONS };

enum python_part_index {
	PYTHON_NAME,
	PYTHON_FILE,
	PYTHON_LINES,
	PYTHON_FUNCTION_NAME, // Where code has no qualified name: that of its function, if found.
	PYTHON_PARTS,
};

// The parts follow in order, each padded to a multiple of 8. One that was not read is empty.
struct python_part {
	__u16 size; // In bytes.
	__u8 width; // Of a character: 1 (Latin-1), 2 or 4.
	__u8 cut; // A text has lost its start, and a table its end.
};

#define PYTHON_MAX_NAME 256
#define PYTHON_MAX_FILE 1024
#define PYTHON_MAX_LINES 8192

// It is written before the first stack that refers to it, and again in each PYTHON_RESEND_TIME in
// which one does, so that a lost file spoils only so much.
struct python_code {
	__u64 id; // A hash of the contents, with a secret that only a process and its forks share.
	__s32 first_line;
	__u32 line_format;
	struct python_part parts[PYTHON_PARTS];
};

#define PYTHON_RESEND_TIME (1LL << 33) // Nanoseconds.
