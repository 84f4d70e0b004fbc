#include "symbols/exits.h"

#include "base/cursor.h"
#include "base/mem.h"
#include "symbols/cfi_x86_decode.h"

#define MAX_PIECES 16 // Table entries for one function: its cold parts, and what it jumps to.
#define MAX_PIECE_BYTES MIB

enum { MARK_INSTRUCTION = 1, MARK_TARGET = 2 };

struct instruction {
	unsigned length;
	struct function_exit exit;
};

struct search {
	struct cfi *cfi;
	const struct code *code;
	bool x86;
	uint64_t pieces[MAX_PIECES];
	size_t piece_count;
	struct function_exit *exits;
	size_t count;
};

static struct function_exit relative(enum exit_kind kind, int64_t distance)
{
	return (struct function_exit){ 0, (int32_t)distance, kind, EXIT_PC };
}

static bool has_bytes(const struct code *code, uint64_t address, const char *bytes)
{
	const uint8_t *found = code_at(code, address, strlen(bytes));
	return found && memcmp(found, bytes, strlen(bytes)) == 0;
}

static bool decode_x86(const struct code *code, uint64_t address, struct instruction *out)
{
	struct x86_instruction in;
	if (!x86_decode(code, address, &in)) { // It refuses traps: ud2, int3 and hlt.
		out->length = has_bytes(code, address, "\x0f\x0b") ? 2 : 1;
		return out->length == 2 || has_bytes(code, address, "\xcc") ||
		       has_bytes(code, address, "\xf4");
	}
	out->length = in.length;
	bool branches = (in.opcode & ~0xfU) == 0x70 || (in.opcode & ~0xfU) == 0x180;
	if (in.opcode == 0xc3)
		out->exit.kind = EXIT_RETURN;
	else if (branches || in.opcode == 0xe9 || in.opcode == 0xeb)
		out->exit = relative(EXIT_JUMP, in.length + in.immediate);
	else if (in.opcode != 0xff || in.group != 4 || has_bytes(code, address, "\x3e"))
		return true; // That prefix, notrack, marks the jump of a switch.
	else if (in.pc_relative)
		out->exit = relative(EXIT_LOADED_JUMP, in.length + in.displacement);
	else if (in.base != X86_NO_BASE)
		out->exit =
			(struct function_exit){ 0, (int32_t)in.displacement,
						in.direct ? EXIT_JUMP : EXIT_LOADED_JUMP, in.base };
	return true;
}

static int64_t arm64_distance(uint32_t word, unsigned low, unsigned bits)
{
	return 4 * (int64_t)((int32_t)(word << (32 - low - bits)) >> (32 - bits));
}

static bool decode_arm64(const struct code *code, uint64_t address, struct instruction *out)
{
	uint32_t word;
	const uint8_t *bytes = code_at(code, address, sizeof(word));
	if (!bytes || address % sizeof(word))
		return false;
	memcpy(&word, bytes, sizeof(word));
	out->length = sizeof(word);
	if (word == 0xd65f03c0) // ret
		out->exit.kind = EXIT_RETURN;
	else if ((word & 0xfffffc1f) == 0xd61f0000) // br
		out->exit = (struct function_exit){ .kind = EXIT_JUMP, .base = word >> 5 & 31 };
	else if ((word & 0xfc000000) == 0x14000000) // b
		out->exit = relative(EXIT_JUMP, arm64_distance(word, 0, 26));
	else if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) // cbz too
		out->exit = relative(EXIT_JUMP, arm64_distance(word, 5, 19));
	else if ((word & 0x7e000000) == 0x36000000) // tbz
		out->exit = relative(EXIT_JUMP, arm64_distance(word, 5, 14));
	return true;
}

static bool decode(const struct search *s, uint64_t address, struct instruction *out)
{
	*out = (struct instruction){ 0 };
	bool known = (s->x86 ? decode_x86 : decode_arm64)(s->code, address, out);
	out->exit.address = address;
	return known;
}

static uint64_t piece_size(struct cfi *cfi, uint64_t start)
{
	uint64_t inside = 0, beyond = MAX_PIECE_BYTES;
	while (beyond - inside > 1) {
		uint64_t middle = (inside + beyond) / 2;
		*(cfi_function_start(cfi, start + middle) == start ? &inside : &beyond) = middle;
	}
	return beyond;
}

// Whether the instructions end with the piece, and each jump within it lands on one of them.
static bool decodes_cleanly(const struct search *s, uint64_t start, uint64_t size)
{
	SCOPED(mem_release) uint8_t *marks = mem_zeroed(size, 1);
	uint64_t at = 0;
	for (struct instruction in; at < size; at += in.length) {
		if (!decode(s, start + at, &in))
			return false;
		marks[at] |= MARK_INSTRUCTION;
		uint64_t target = at + in.exit.displacement;
		if (in.exit.kind == EXIT_JUMP && in.exit.base == EXIT_PC && target < size)
			marks[target] |= MARK_TARGET;
	}
	return at == size && !memchr(marks, MARK_TARGET, size);
}

static void add_exit(struct search *s, struct function_exit exit)
{
	if (s->count < EXITS_MAX)
		s->exits[s->count++] = exit;
}

static void add_piece(struct search *s, uint64_t start)
{
	for (size_t i = 0; i < s->piece_count; i++)
		if (s->pieces[i] == start)
			return;
	if (start && s->piece_count < MAX_PIECES)
		s->pieces[s->piece_count++] = start;
}

// A stub of the PLT serves many callers, so the probe goes on the jump that leads to it.
static void follow_jump(struct search *s, struct function_exit jump)
{
	uint64_t target = jump.address + jump.displacement;
	uint64_t first = target + (has_bytes(s->code, target, "\xf3\x0f\x1e\xfa") ? 4 : 0);
	struct instruction stub;
	if (decode(s, first, &stub) && stub.exit.kind == EXIT_LOADED_JUMP &&
	    stub.exit.base == EXIT_PC) {
		jump.kind = EXIT_LOADED_JUMP;
		jump.displacement = (int32_t)(first + stub.exit.displacement - jump.address);
		add_exit(s, jump);
		return;
	}
	uint64_t start = cfi_function_start(s->cfi, target);
	if (start == target)
		add_exit(s, jump);
	add_piece(s, start);
}

// Otherwise an indirect jump is that of a switch.
static bool has_no_frame(const struct search *s, uint64_t address)
{
	struct cfi_rule rule;
	return cfi_find(s->cfi, address, &rule) &&
	       rule.cfa_base == (s->x86 ? CFI_X86_SP : CFI_ARM64_SP) &&
	       rule.cfa_offset == (s->x86 ? 8 : 0);
}

static void search_piece(struct search *s, uint64_t start)
{
	uint64_t size = piece_size(s->cfi, start);
	s->code = cfi_code_at(s->cfi, start);
	if (!s->code || !decodes_cleanly(s, start, size))
		return;
	struct instruction in;
	for (uint64_t at = 0; at < size && decode(s, start + at, &in); at += in.length) {
		if (in.exit.kind == EXIT_JUMP && in.exit.base == EXIT_PC) {
			if (at + in.exit.displacement >= size)
				follow_jump(s, in.exit);
		} else if (in.exit.kind == EXIT_RETURN ||
			   (in.exit.kind && has_no_frame(s, start + at))) {
			add_exit(s, in.exit);
		}
	}
}

size_t exits_find(struct cfi *cfi, uint64_t address, struct function_exit out[static EXITS_MAX])
{
	struct search s = { cfi, .x86 = cfi_code_ops(cfi) == &code_x86_ops, .exits = out };
	if (cfi_function_start(cfi, address) == address)
		add_piece(&s, address);
	for (size_t i = 0; i < s.piece_count; i++)
		search_piece(&s, s.pieces[i]);
	return s.count;
}
