// What one address in a JVM's code says about the frame that is there.
#pragma once

#include "runtimes/hotspot/blob.h"

#define SPOT_MAX_WAYS 4

// These types are stored in notes, so add values and never redefine one.

enum spot_role {
	SPOT_FOREIGN, // Not in the code cache, or in that of a JVM which cannot be read.
	SPOT_UNKNOWN, // In code that has been freed, or could not be read.
	SPOT_STUB,
	SPOT_COMPILED,
	SPOT_INTERPRETED,
	SPOT_DEOPTIMIZED, // It stands in for the return address that `subject` gives.
};

enum spot_flag {
	SPOT_AFTER_CALL = 1,
	SPOT_CALLS_JAVA = 2, // A method can return here.
	SPOT_CERTAIN = 4, // The code was there when the sample was taken.
	SPOT_ANY_CALLER = 8, // The caller made no call.
	SPOT_UNFINISHED = 16, // An interpreter's frame that does not yet say its bytecode.
	SPOT_MAY_BE_GONE = 32, // The frame pointer may be a caller's already.
	SPOT_LOST = 64, // It is foreign, but should have been read.
};

// A register plus an offset, or the word at that address.
struct spot_value {
	uint8_t how, base; // enum cfi_how, and a DWARF number.
	uint16_t unused;
	int32_t offset;
};

// Where the caller's registers may be.
struct spot_way {
	struct spot_value sp, pc, fp;
};

struct spot {
	uint8_t role, flags;
	uint16_t way_count;
	struct spot_value subject; // In the interpreter, the method.
	struct spot_way ways[SPOT_MAX_WAYS]; // The likeliest first.
};

// Words of an interpreter's frame, in bytes from its frame pointer.
enum { SLOT_CALLER_SP = -8, SLOT_CALL_SP = -16, SLOT_METHOD = -24, SLOT_BYTECODE = -64 };
#define SPOT_BYTECODE_REGISTER 13

// `pc` is a return address unless `interrupted`. *scope is set for compiled code, or else is
// BLOB_NO_SCOPE. False if no thread can have been there, so the blob is not the one that was
// sampled.
bool spot_examine(const struct blob *blob, uint64_t pc, bool interrupted, struct spot *out,
		  uint32_t *scope);
