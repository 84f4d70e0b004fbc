// What the instructions themselves say about the stack, for x86-64 and arm64. Code that has no
// table is traced: followed forward to a return, with the registers at the start as unknowns.
#pragma once

#include <stddef.h>

#include "symbols/cfi.h"

// An executable segment.
struct code {
	const uint8_t *bytes;
	uint64_t address, size;
	uint64_t whole_size; // Of the segment, if this is only a part of it.
};

// The `size` bytes at an address, or NULL unless all are in the segment.
static inline const uint8_t *code_at(const struct code *code, uint64_t address, size_t size)
{
	uint64_t offset = address - code->address;
	return offset <= code->size && size <= code->size - offset ? code->bytes + offset : NULL;
}

// What register `base` held at the start, plus the offset; or what memory held at that address.
struct trace_value {
	uint8_t how, base; // enum cfi_how
	int32_t offset;
};

#define TRACE_MAX_STORES 24
#define TRACE_RETURN CFI_REGISTERS // The register that a return leaves its target in.

struct trace {
	uint64_t pc;
	struct trace_value registers[CFI_REGISTERS + 1];
	struct {
		struct trace_value address, value;
	} stores[TRACE_MAX_STORES];
	size_t store_count;
	bool overflowed;
	bool left_by_jump; // Its return was an indirect jump that looked like a tail call.
	// The highest stack pointer at a call that might have been the end of its function.
	struct trace_value last_call;
};

enum trace_flow { FLOW_NEXT, FLOW_CALL, FLOW_BRANCH, FLOW_JUMP, FLOW_RETURN, FLOW_STOP };

void trace_forget(struct trace *trace, unsigned target);
void trace_add(struct trace *trace, unsigned target, unsigned source, int64_t offset);
void trace_load(struct trace *trace, unsigned target, unsigned base, int64_t offset);
void trace_store(struct trace *trace, unsigned source, unsigned base, int64_t offset);

// Bytes on each side of an address, past which in_sigreturn and flags never look.
#define CODE_NEARBY 64

struct code_ops {
	unsigned sp;
	uint32_t callee_saved;
	bool tables_lag; // Some compilers' tables are right only between prologue and epilogue.
	// Whether an instruction almost surely starts at the address.
	bool (*starts_instruction)(const struct code *code, uint64_t address);
	// Whether a signal trampoline is at, or has just made its system call from, the address.
	bool (*in_sigreturn)(const struct code *code, uint64_t address);
	// The enum cfi_flag that the bytes around the address call for.
	unsigned (*flags)(const struct code *code, uint64_t address);
	// Applies the instruction at trace->pc and moves past it. Jumps and branches set *target.
	enum trace_flow (*step)(const struct code *code, struct trace *trace, uint64_t *target);
	// Whether another function, or the padding before one, could be at the address.
	bool (*may_start_function)(const struct code *code, uint64_t address);
};

extern const struct code_ops code_x86_ops, code_arm64_ops;

const struct code_ops *cfi_code_ops(const struct cfi *cfi);
const struct code *cfi_code_at(const struct cfi *cfi, uint64_t address); // Its segment, or NULL.

// Makes a CFI_TRACED rule for `address`, or with `returning` for the return address after it.
bool trace_to_return(const struct code_ops *ops, const struct code *code, uint64_t address,
		     bool returning, struct cfi_rule *out);

typedef bool trace_table(void *context, uint64_t address, struct cfi_rule *out);

// Replaces a table's rule if the instruction is in a prologue or an epilogue.
void trace_correct(const struct code_ops *ops, const struct code *code, uint64_t address,
		   trace_table *table, void *context, struct cfi_rule *rule);

// Whether execution runs from `start` to the address without jumping.
bool trace_runs_into(const struct code_ops *ops, const struct code *code, uint64_t start,
		     uint64_t address);
