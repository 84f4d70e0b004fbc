// What an AMD GPU is asked. ROCm SMI and the driver's files give their answers in the same units.
#pragma once

#include "include/perfsnap/plugin.h"

enum amd_probe {
	AMD_BUSY, // Percent.
	AMD_MEMORY_USED, // Bytes, as is the next.
	AMD_MEMORY_TOTAL,
	AMD_POWER, // Microwatts.
	AMD_EDGE_TEMPERATURE, // Thousandths of a degree Celsius, as are the next two.
	AMD_JUNCTION_TEMPERATURE,
	AMD_MEMORY_TEMPERATURE,
	AMD_SHADER_CLOCK, // Hertz, as is the next.
	AMD_MEMORY_CLOCK,
	AMD_ECC, // Two answers: correctable errors, and uncorrectable ones.
	AMD_THROTTLE, // The firmware's bits; all 32 are set if it does not say.
	AMD_PROBE_COUNT,
};

// The parts of a GPU whose errors ROCm SMI counts: its bit for each, and the driver's name.
static const struct amd_ecc_block {
	uint64_t bit;
	const char *name;
} amd_ecc_blocks[] = {
	{ 0x1, "umc" },	      { 0x2, "sdma" }, { 0x4, "gfx" },	      { 0x8, "mmhub" },
	{ 0x20, "pcie_bif" }, { 0x40, "hdp" }, { 0x80, "xgmi_wafl" },
};

// Where the throttle bits are, both in the library's metrics and in the driver's up to version 1.3.
#define AMD_THROTTLE_OFFSET 68
