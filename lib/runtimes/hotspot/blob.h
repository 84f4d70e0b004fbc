// One piece of the JVM's code cache: a compiled method, the interpreter, or stubs.
#pragma once

#include "base/vec.h"
#include "runtimes/hotspot/method.h"
#include "symbols/cfi_code.h"

#define BLOB_MAX_BYTES (2 * MIB) // For each of its code, its tables and its methods.
#define BLOB_MAX_METHODS 4096
#define BLOB_MAX_INLINING 128
#define BLOB_NO_SCOPE UINT32_MAX

enum blob_kind {
	BLOB_STUB,
	BLOB_COMPILED,
	BLOB_NATIVE, // The wrapper of a native method.
	BLOB_INTERPRETER,
	BLOB_ADAPTER, // Passes a call on, between interpreted and compiled code or by a handle.
	BLOB_DISPATCH, // Passes a call on, and leaves the stack alone.
	BLOB_SAFEPOINT, // Is entered from a poll, and not by a call.
	BLOB_UPCALL, // Calls Java for a foreign function.
	BLOB_CONTINUATION, // Stands for the frames of a virtual thread that are still in the heap.
};

enum codelet_kind {
	CODELET_PLAIN,
	CODELET_ENTRY, // Builds a frame, or does without.
	CODELET_RETURN, // Where methods return to.
	CODELET_THROW, // Runs on after it has removed its frame.
};

struct codelet {
	uint64_t start, end;
	enum codelet_kind kind;
};

// A method at one bytecode, and the scope into which it was inlined.
struct scope {
	uint32_t caller; // Or BLOB_NO_SCOPE.
	uint16_t method; // In the blob's.
	uint16_t bytecode;
};

// An address at which the compiler has said what the scope is.
struct point {
	uint32_t offset, scope;
};

struct blob_method {
	uint64_t address;
	struct method *method; // The blob owns a reference.
};

struct blob {
	struct cached cached;
	uint32_t first_round;
	enum blob_kind kind;
	char name[64];
	uint64_t start, end; // With its header.
	struct code code;
	int32_t frame_bytes; // With the return address. 0 or less where it varies.
	uint64_t call_return; // Where Java returns to the JVM, wherever that is.

	// Of a method.
	uint64_t entry, frame_complete, deopt_handlers[2];
	int32_t original_pc; // Where in a deoptimized frame its return address is.
	uint32_t own_method; // In `methods`, if there are any.
	VEC(struct blob_method) methods;
	VEC(struct scope) scopes;
	VEC(struct point) points; // In order.

	VEC(struct codelet) codelets;
};

// The blob that holds an address now, or NULL.
struct blob *blob_read(const struct layout *layout, struct peek *peek, uint64_t address);
void blob_destroy(struct blob *blob); // Accepts NULL.

uint32_t blob_scope_at(const struct blob *blob, uint64_t address); // Or BLOB_NO_SCOPE.
const struct codelet *blob_codelet_at(const struct blob *blob, uint64_t address); // Or NULL.
