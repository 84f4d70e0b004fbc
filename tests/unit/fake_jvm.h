// The memory of a very small JVM, with one compiled method: a.B.outer, which has inlined a.B.inner.
#pragma once

#include <sys/mman.h>

#include "runtimes/hotspot/blob.h"

// Addresses, which are offsets in the image.
enum {
	FAKE_CODE = 0x180,
	FAKE_BLOCK = 0x100,
	FAKE_BLOB = FAKE_BLOCK + 8,
	FAKE_OUTER = 0x300,
	FAKE_INNER = 0x380,
	FAKE_CLASS_NAME = 0x480,
	FAKE_BYTES = 0x800,
};

struct fake_jvm {
	uint8_t image[FAKE_BYTES];
	struct peek peek;
};

static const struct hotspot_version fake_version = { 17 };

// clang-format off
static const struct layout fake_layout = {
	&fake_version, 17,
	.at_heaps = 0x10, .at_interpreter = 0x18, .at_call_return = 0x20, .array_data = 8,
	.heap_map = 16, .heap_shift = 24, .space_high = 8, .block_bytes = 8,
	.queue_begin = 8, .queue_end = 12, .codelet_size = 8,
	.blob_size = 8, .blob_frame_size = 12, .blob_frame_complete = 16, .compiled_id = 20,
	.blob_code_begin = 24, .blob_code_end = 32, .compiled_method = 40, .compiled_entry = 48,
	.compiled_deopt = 56, .compiled_deopt_handle = 56, .compiled_scopes = 64,
	.compiled_metadata = 72, .compiled_points = 76, .compiled_points_end = 80,
	.compiled_original_pc = 84, .point_scope = 4, .point_bytes = 8,
	.constant_flags = 8, .constant_code_size = 10, .constant_name = 12, .constant_words = 16,
	.constant_bytes = 24, .pool_length = 8, .pool_source = 12, .pool_bytes = 16,
	.symbol_length = 4, .symbol_body = 6,
};

static const char fake_code[] =
	"\x55"			//  0 push %rbp
	"\x48\x83\xec\x20"	//  1 sub $32, %rsp
	"\x85\xc0"		//  5 test %eax, %eax
	"\x74\x07"		//  7 je 16
	"\xff\xc0"		//  9 inc %eax
	"\xe8\x00\x10\x00\x00"	// 11 call, in inner()
	"\x48\x83\xc4\x20"	// 16 add $32, %rsp
	"\x5d"			// 20 pop %rbp
	"\xc3"			// 21 ret
	"\xf4\xf4";		// 23 is the handler for deoptimized frames
// clang-format on

static inline void fake_put(struct fake_jvm *jvm, size_t address, uint64_t value, size_t size)
{
	memcpy(jvm->image + address, &value, size);
}

static inline uint64_t fake_symbol(struct fake_jvm *jvm, size_t address, const char *text)
{
	fake_put(jvm, address + fake_layout.symbol_length, strlen(text), 2);
	memcpy(jvm->image + address + fake_layout.symbol_body, text, strlen(text) + 1);
	return address;
}

// It has 8 bytecodes. Those from 4 on are of the line after the first.
static inline void fake_method(struct fake_jvm *jvm, size_t at, unsigned name, uint8_t line)
{
	const struct layout *l = &fake_layout;
	size_t constant = at + 8;
	fake_put(jvm, at, constant, 8);
	fake_put(jvm, constant + l->constant_pool, 0x400, 8);
	fake_put(jvm, constant + l->constant_flags, 1, 2);
	fake_put(jvm, constant + l->constant_code_size, 8, 2);
	fake_put(jvm, constant + l->constant_name, name, 2);
	fake_put(jvm, constant + l->constant_words, 5, 4);
	const uint8_t lines[] = { 0xff, 0, 2 * line, 4 << 3 | 1, 0 };
	memcpy(jvm->image + constant + l->constant_bytes + 8, lines, sizeof(lines));
}

static inline void fake_jvm_build(struct fake_jvm *jvm)
{
	const struct layout *l = &fake_layout;
	// clang-format off
	const uint64_t words[][2] = {
		{ l->at_heaps, 0x30 }, { 0x30, 1 }, { 0x38, 0x40 }, { 0x40, 0x50 }, // The list of heaps.
		{ 0x50, FAKE_BLOCK }, { 0x58, 0x300 }, { 0x60, 0x70 }, { 0x68, 7 }, // The heap.
		{ 0x70, 0xff010100 }, // Its map.
		{ FAKE_BLOCK, 1 },
		{ FAKE_BLOB + l->blob_name, fake_symbol(jvm, 0x500, "nmethod") + l->symbol_body },
		{ FAKE_BLOB + l->blob_size, 0x170 | UINT64_C(6) << 32 },
		{ FAKE_BLOB + l->blob_frame_complete, 5 | UINT64_C(77) << 32 },
		{ FAKE_BLOB + l->blob_code_begin, FAKE_CODE },
		{ FAKE_BLOB + l->blob_code_end, FAKE_CODE + sizeof(fake_code) },
		{ FAKE_BLOB + l->compiled_method, FAKE_OUTER },
		{ FAKE_BLOB + l->compiled_entry, FAKE_CODE },
		{ FAKE_BLOB + l->compiled_deopt, FAKE_CODE + 23 },
		{ FAKE_BLOB + l->compiled_scopes, 0x210 },
		{ FAKE_BLOB + l->compiled_metadata, (0x200 - FAKE_BLOB) | (0x220UL - FAKE_BLOB) << 32 },
		{ FAKE_BLOB + l->compiled_points_end, (0x230 - FAKE_BLOB) | UINT64_C(8) << 32 },
		{ 0x200, FAKE_OUTER }, { 0x208, FAKE_INNER },
		{ 0x210, 0x01020106010000 }, // At 1: outer's bytecode 5. At 4: inner's 0, within it.
		{ 0x220, UINT32_MAX }, { 0x228, 16 | UINT64_C(4) << 32 },
		{ 0x400, 0x440 }, { 0x408, 4 | UINT64_C(3) << 32 }, // The constant pool.
		{ 0x418, fake_symbol(jvm, 0x4a0, "outer") },
		{ 0x420, fake_symbol(jvm, 0x4c0, "inner") },
		{ 0x428, fake_symbol(jvm, 0x4e0, "B.java") },
		{ 0x440, fake_symbol(jvm, FAKE_CLASS_NAME, "a/B") },
	};
	// clang-format on
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		fake_put(jvm, words[i][0], words[i][1], 8);
	memcpy(jvm->image + FAKE_CODE, fake_code, sizeof(fake_code));
	fake_method(jvm, FAKE_OUTER, 1, 10);
	fake_method(jvm, FAKE_INNER, 2, 20);
}

// Gives the image as it is now. Close jvm->peek.fd afterwards.
static inline struct peek *fake_jvm_peek(struct fake_jvm *jvm)
{
	if (!jvm->peek.fd)
		jvm->peek.fd = memfd_create("jvm", MFD_CLOEXEC);
	if (pwrite(jvm->peek.fd, jvm->image, FAKE_BYTES, 0) != FAKE_BYTES)
		abort();
	peek_begin(&jvm->peek);
	return &jvm->peek;
}
