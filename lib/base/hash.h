// Hashes for tables in memory. They are seeded at random for each process, so that input cannot be
// made to collide; never store one.
#pragma once

#include <stddef.h>
#include <stdint.h>

extern uint64_t hash_seed;

uint64_t hash_bytes(const void *data, size_t size);

static inline uint64_t hash_u64(uint64_t value)
{
	__uint128_t wide = (__uint128_t)(value ^ hash_seed) * 0x9e3779b97f4a7c15U;
	uint64_t folded = ((uint64_t)wide ^ (uint64_t)(wide >> 64)) * 0xd6e8feb86659fd93U;
	return folded ^ folded >> 32;
}

// Fills `out` from the kernel's generator.
void random_bytes(void *out, size_t size);
