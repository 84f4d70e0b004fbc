// The records that our BPF programs write into perf's file. Kept recordings hold them, so this
// layout is read for ever: add kinds and sections, and never redefine one.
//
// Each is a PERF_RECORD_SAMPLE of an event that perf does not know, whose sample type is
// TID | TIME | RAW | CGROUP. The raw data is a head and then sections, in the machine's byte order.
// Both the BPF programs and the reader include this file.
#pragma once

#include <linux/types.h>

// In perf's own samples the high half of a time, or a tid, stands here. Neither has its top bit.
#define ASSIST_MAGIC 0xa55157edU
#define ASSIST_VERSION 1
#define ASSIST_MAX_BYTES 65480 // Of raw data: a record's size has 16 bits.
#define ASSIST_MAX_STACK (60 * 1024)

// perf's numbering: the general registers and the program counter.
#define ASSIST_X86_REGISTERS 0xff01ffULL
#define ASSIST_ARM64_REGISTERS 0x1ffffffffULL

// Each range belongs to the part named. A reader passes over kinds and sections that it lacks.
enum assist_kind {
	ASSIST_SAMPLE = 1, // Stands for a sample of perf's event.
	ASSIST_WAIT_KINDS = 0x100, // bpf/waits_format.h
	ASSIST_RUNTIME_KINDS = 0x200, // runtimes/python/format.h
	ASSIST_CALL_KINDS = 0x300, // bpf/calls_format.h
};

enum assist_section_type {
	ASSIST_CHAIN = 1, // As in perf's samples: addresses and PERF_CONTEXT marks.
	ASSIST_REGISTERS = 2, // The user's: a u64 mask, and a u64 for each of its bits.
	ASSIST_STACK = 3, // The user's, from the stack pointer up.
	ASSIST_EVENT = 4, // The first of a sample's: the u64 id of perf's event.
	ASSIST_WAIT_SECTIONS = 0x100,
	ASSIST_RUNTIME_SECTIONS = 0x200,
	ASSIST_CALL_SECTIONS = 0x300,
};

struct assist_head {
	__u32 magic;
	__u16 version, kind;
	__u64 period; // Of an ASSIST_SAMPLE.
};

struct assist_section {
	__u32 type;
	__u32 size; // Of what follows; a multiple of 8.
};
