// Asks a process's files about an address: its jitdump first, as that has times, and then its map.
#pragma once

#include "runtimes/jit/subjects.h"

struct question {
	const struct runtime_sample *sample;
	uint64_t address; // A return address less one, or that of an instruction.
	const struct machine *machine; // NULL unless the way to the caller is wanted.
	bool returning;
};

struct sight consult_files(const struct runtime_host *host, struct subject *subject,
			   struct labels *labels, const struct question *question);
