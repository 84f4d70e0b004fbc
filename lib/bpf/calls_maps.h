// What the agent and calls.bpf.c share through maps.
#pragma once

#include "bpf/calls_format.h"

#define CALLS_MAX_LIBRARIES 64
#define CALLS_MAX_FUNCTIONS 8192
#define CALLS_MAX_PROBES 131072
#define CALLS_FLUSH_RECORDS 256 // For one run of the flusher: some 60 KiB of a ring.

// A probe's cookie is its library's serial number above its link-time address.
#define CALLS_ADDRESS_BITS 40
#define CALLS_ADDRESS_MASK ((1ULL << CALLS_ADDRESS_BITS) - 1)

// What a function has to do with kernels, which are known by handles.
enum calls_role {
	ROLE_NONE,
	ROLE_LAUNCHES, // The handle is the argument `handle`.
	ROLE_REGISTERS, // That handle has the name `source`, whose text lasts.
	ROLE_LOOKS_UP, // It stores at `handle` one for the name `source`.
	ROLE_CONVERTS, // It stores at `handle` one that stands for the handle `source`.
};

struct calls_function {
	char name[CALLS_FUNCTION_BYTES];
	__u8 counted; // Otherwise it is probed only for its role.
	__u8 role, handle, source; // Arguments count from 0.
};

// As in symbols/exits.h.
enum { CALLS_EXIT_RETURN = 1, CALLS_EXIT_JUMP, CALLS_EXIT_LOADED_JUMP, CALLS_EXIT_PC = 32 };

// One instruction may be both the first of a function and an exit.
struct calls_probe {
	__s32 displacement;
	__u16 function; // That begins here, or 0.
	__u8 exit, base;
	__u32 slot; // The library's, below CALLS_MAX_LIBRARIES.
};

struct calls_settings {
	__u64 stack_interval; // Nanoseconds, on average over the host.
};
