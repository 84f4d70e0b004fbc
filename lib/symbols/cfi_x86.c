#include <string.h>

#include "symbols/cfi_code.h"

#define MATCHES(code, address, text) matches(code, address, text, sizeof(text) - 1)

#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define SIGRETURN "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05" // mov $15, %rax; syscall
#define START_CONTEXT "\x48\x89\xdc\x48\x8b\x3c\x24" // mov %rbx, %rsp; mov (%rsp), %rdi

static bool matches(const struct code *code, uint64_t address, const char *text, size_t size)
{
	const uint8_t *bytes = code_at(code, address, size);
	return bytes && !memcmp(bytes, text, size);
}

// The length of a ModRM byte and the address that it starts. It reads two bytes at most.
static unsigned operand_length(const uint8_t *modrm)
{
	unsigned mode = modrm[0] >> 6, base = modrm[0] & 7, length = 1;
	if (mode == 3)
		return length;
	if (base == 4)
		base = modrm[length++] & 7;
	return length + (mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0);
}

static bool follows_call(const struct code *code, uint64_t address)
{
	const uint8_t *direct = code_at(code, address - 5, 5);
	if (direct && direct[0] == 0xe8) {
		int32_t distance;
		memcpy(&distance, direct + 1, sizeof(distance));
		// The target may be in another segment, as in a file that BOLT has rewritten.
		if (distance > -(1 << 30) && distance < 1 << 30)
			return true;
	}
	for (unsigned length = 2; length <= 7; length++) {
		const uint8_t *bytes = code_at(code, address - length, length);
		uint8_t operand[2] = { bytes ? bytes[1] : 0, bytes && length > 2 ? bytes[2] : 0 };
		if (bytes && bytes[0] == 0xff && (operand[0] & 0x38) == 0x10 &&
		    1 + operand_length(operand) == length)
			return true;
	}
	return false;
}

static bool in_sigreturn(const struct code *code, uint64_t address)
{
	return MATCHES(code, address, SIGRETURN) || MATCHES(code, address - 7, SIGRETURN) ||
	       MATCHES(code, address - 9, SIGRETURN);
}

// glibc's clone() and clone3(): syscall; test %rax, %rax; jl error; jz thread_start
static bool follows_clone(const struct code *code, uint64_t address)
{
	for (unsigned back = 2; back <= 7; back++) {
		uint64_t call = address - back;
		if (MATCHES(code, call, "\x0f\x05\x48\x85\xc0\x7c") &&
		    MATCHES(code, call + 7, "\x74"))
			return MATCHES(code, call - 5, "\xb8\x38\x00\x00\x00") ||
			       MATCHES(code, call - 5, "\xb8\xb3\x01\x00\x00");
	}
	return false;
}

static unsigned flags(const struct code *code, uint64_t address)
{
	uint64_t next = address + 1;
	bool before_root =
		MATCHES(code, next, START_CONTEXT) || MATCHES(code, next, ENDBR64 START_CONTEXT);
	return (follows_call(code, next) ? CFI_ENDS_CALL : 0) |
	       (MATCHES(code, next, SIGRETURN) ? CFI_BEFORE_SIGRETURN : 0) |
	       (before_root ? CFI_BEFORE_ROOT : 0) |
	       (follows_clone(code, address) ? CFI_AFTER_CLONE : 0);
}

const struct code_ops code_x86_ops = { .in_sigreturn = in_sigreturn, .flags = flags };
