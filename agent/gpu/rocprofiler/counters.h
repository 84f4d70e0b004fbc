// The source of AMD's hardware counters, over either backend. The agent has it built in with the
// v2 backend, and plugins/rocprofiler-sdk has it again with the SDK's.
#pragma once

#include "agent/gpu/rocprofiler/backend.h"
#include "include/perfsnap/plugin.h"

extern const struct perfsnap_probe counters_probe; // Its only one.

int32_t counters_open(const struct counters_backend *backend, struct perfsnap_host *host,
		      void **state);
int32_t counters_read(void *state, uint32_t device, uint32_t probe);
void counters_close(void *state);

#define COUNTERS_MAX_NAME 63 // The v2 interface overruns its buffer with a longer one.

struct counter_names {
	uint32_t count;
	char items[COUNTERS_MAX][COUNTERS_MAX_NAME + 1];
};

// Splits at commas and spaces, and leaves out repeats.
bool counter_names_parse(const char *text, struct counter_names *names, struct error *err);
