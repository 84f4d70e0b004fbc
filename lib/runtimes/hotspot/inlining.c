#include "runtimes/hotspot/inlining.h"

#include "symbols/cfi_x86_decode.h"

#define MAX_STEPS 1024
#define MAX_PATHS 64

struct chain {
	uint32_t scopes[BLOB_MAX_INLINING]; // Innermost first.
	size_t count;
};

struct search {
	const struct blob *blob;
	uint64_t starts[MAX_PATHS];
	size_t count;
	unsigned steps;
	struct chain first; // That of the likeliest path.
	size_t shared; // How many of its outermost scopes all paths are in.
};

static uint32_t outermost(const struct chain *chain, size_t depth)
{
	return chain->scopes[chain->count - 1 - depth];
}

static void arrive(struct search *search, uint32_t scope)
{
	const struct scope *scopes = search->blob->scopes.items;
	struct chain chain = { 0 };
	for (; scope != BLOB_NO_SCOPE && chain.count < BLOB_MAX_INLINING;
	     scope = scopes[scope].caller)
		chain.scopes[chain.count++] = scope;
	if (!search->first.count)
		search->first = chain;
	size_t depth = 0;
	for (bool same_call = true; same_call && depth < MIN(search->shared, chain.count);
	     depth++) {
		struct scope one = scopes[outermost(&search->first, depth)];
		struct scope other = scopes[outermost(&chain, depth)];
		if (one.method != other.method)
			break;
		same_call = one.bytecode == other.bytecode;
	}
	search->shared = depth;
}

static void add_path(struct search *search, uint64_t start)
{
	for (size_t i = 0; i < search->count; i++)
		if (search->starts[i] == start)
			return;
	if (search->count == MAX_PATHS)
		search->shared = 0;
	else
		search->starts[search->count++] = start;
}

static void follow(struct search *search, uint64_t pc)
{
	const struct code *code = &search->blob->code;
	for (; search->steps < MAX_STEPS; search->steps++) {
		uint32_t scope = blob_scope_at(search->blob, pc);
		struct x86_instruction in;
		if (scope != BLOB_NO_SCOPE) {
			arrive(search, scope);
			return;
		}
		if (!code_at(code, pc, 1))
			break;
		if (!x86_decode(code, pc, &in)) // A trap that is never reached.
			return;
		pc += in.length;
		if (in.opcode == 0xc3 || (in.opcode == 0xff && in.group == 4))
			break;
		bool jumps = in.opcode == 0xe9 || in.opcode == 0xeb;
		if (jumps || (in.opcode & ~15U) == 0x70 || (in.opcode & ~15U) == 0x180)
			add_path(search, pc + (uint64_t)in.immediate);
		if (jumps)
			return;
	}
	search->shared = 0; // It leaves the method, or goes where it cannot be followed.
}

uint32_t inlining_infer(const struct blob *blob, uint64_t pc)
{
	struct search search = { blob, { pc }, 1, .shared = BLOB_MAX_INLINING };
	for (size_t i = 0; i < search.count && search.shared > 1; i++)
		follow(&search, search.starts[i]);
	if (!search.first.count)
		return BLOB_NO_SCOPE;
	return outermost(&search.first, search.shared ? search.shared - 1 : 0);
}
