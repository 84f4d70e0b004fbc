// The parts of rocprofiler's v2 interface and of HSA that we call, declared here so that building
// needs no header of AMD's. tests/doubles/rocprofiler_v2.c holds them against the real ones.
#pragma once

#include <stdint.h>

enum {
	V2_AGENT_NAME = 0, // char[64]
	V2_AGENT_TYPE = 17,
	V2_AGENT_LOCATION = 0xa006,
	V2_AGENT_DOMAIN = 0xa00f,
};
enum { V2_TYPE_GPU = 1 };

struct v2_handle {
	uint64_t value;
};

struct v2_counter {
	const char *name, *description, *formula;
	uint32_t instances;
	const char *block;
	uint32_t block_registers;
};

struct v2_value {
	char name[64];
	double value;
};
