#include <string.h>

#include "symbols/cfi_code.h"

#define SVC 0xd4000001
#define MOV_X8(number) (0xd2800008 | (number) << 5)

// 0, which is undefined as an instruction, where there is none.
static uint32_t word_at(const struct code *code, uint64_t address)
{
	uint32_t word = 0;
	const uint8_t *bytes = address % 4 ? NULL : code_at(code, address, sizeof(word));
	if (bytes)
		memcpy(&word, bytes, sizeof(word));
	return word;
}

static bool is_call(uint32_t word)
{
	// bl; blr, with or without pointer authentication.
	return (word & 0xfc000000) == 0x94000000 || (word & 0xfefff000) == 0xd63f0000;
}

static bool starts_sigreturn(const struct code *code, uint64_t address)
{
	return word_at(code, address) == MOV_X8(139) && word_at(code, address + 4) == SVC;
}

static bool in_sigreturn(const struct code *code, uint64_t address)
{
	return starts_sigreturn(code, address) || starts_sigreturn(code, address - 4) ||
	       starts_sigreturn(code, address - 8);
}

// glibc's __startcontext: mov x0, x19; cbnz x0, setcontext; b exit
static bool starts_context(const struct code *code, uint64_t address)
{
	return !is_call(word_at(code, address - 4)) && word_at(code, address) == 0xaa1303e0 &&
	       (word_at(code, address + 4) & 0xff00001f) == 0xb5000000 &&
	       (word_at(code, address + 8) & 0x7c000000) == 0x14000000;
}

// glibc's clone() and clone3(): svc 0; cmp x0, #0; b.eq thread_start
static bool ends_clone(const struct code *code, uint64_t address)
{
	uint32_t number = word_at(code, address - 8);
	return (number == MOV_X8(220) || number == MOV_X8(435)) &&
	       word_at(code, address - 4) == SVC && word_at(code, address) == 0xf100001f;
}

static unsigned flags(const struct code *code, uint64_t address)
{
	uint64_t next = address + 1;
	return (is_call(word_at(code, next - 4)) ? CFI_ENDS_CALL : 0) |
	       (starts_sigreturn(code, next) ? CFI_BEFORE_SIGRETURN : 0) |
	       (starts_context(code, next) ? CFI_BEFORE_ROOT : 0) |
	       (ends_clone(code, address) || ends_clone(code, address - 4) ? CFI_AFTER_CLONE : 0);
}

const struct code_ops code_arm64_ops = { .in_sigreturn = in_sigreturn, .flags = flags };
