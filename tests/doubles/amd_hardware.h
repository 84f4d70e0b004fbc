// The GPUs behind both doubles of rocprofiler. Every turn counts the same, however long it lasts.
// Misuse aborts. While the file that $DOUBLE_FAULT names exists, starting the runtime and reading
// fail.
#pragma once

#include <assert.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof(*(array)))

// A CPU, a whole GPU, a GPU in two partitions, and one that has no counters.
static const struct agent {
	const char *chip;
	uint32_t domain, location;
	double scale; // Of its counts.
} agents[] = {
	{ NULL },
	{ "gfx90a", 0, 0xc100, 1 },
	{ "gfx942", 1, 0x0508, 100 },
	{ "gfx942", 1, 0x0509, 10000 },
	{ "gfx1036", 0, 0x1200 },
};

#define BLOCK_REGISTERS 2

static const struct definition {
	const char *name, *block, *formula;
	uint32_t registers; // A bit for each position in this table.
	double value;
	uint32_t instances;
	bool ratio;
} definitions[] = {
	{ "GRBM_COUNT", "GRBM", NULL, 0x1, 1e9, 1 },
	{ "GRBM_GUI_ACTIVE", "GRBM", NULL, 0x2, 5e8, 1 },
	{ "SQ_WAVES", "SQ", NULL, 0x4, 6e3, 6000 },
	{ "TCC_READ", "TCC", NULL, 0x8, 1, 16 },
	{ "TCC_READ_32B", "TCC", NULL, 0x10, 1, 16 },
	{ "TCC_WRITE", "TCC", NULL, 0x20, 1, 16 },
	{ "TCC_READ_sum", NULL, "sum(TCC_READ,16)", 0x8, 7e4, 1 },
	{ "FETCH_SIZE", NULL, "(sum(TCC_READ_32B,16)*32+TCC_READ_sum*64)/1024", 0x18, 3e5, 1 },
	{ "WRITE_SIZE", NULL, "reduce(TCC_WRITE,sum)*64/1024", 0x20, 2e7, 1 },
	{ "TOO_WIDE", NULL, "FETCH_SIZE+WRITE_SIZE", 0x38, 1, 1 },
	{ "GPU_UTIL", NULL, "100*GRBM_GUI_ACTIVE/GRBM_COUNT", 0x3, 50, 4, true },
};

static inline bool is_faulty(void)
{
	return access(getenv("DOUBLE_FAULT") ?: "", F_OK) == 0;
}

static inline bool registers_fit(uint32_t registers)
{
	return __builtin_popcount(registers & 0x38) <= BLOCK_REGISTERS;
}
