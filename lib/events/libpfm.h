// The CPU vendors' event names, from libpfm4. It is large, so it is loaded only for as long as it
// is needed. There can be one at a time.
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "events/name.h"

struct libpfm;

// The parts of a perf_event_attr that a name decides.
struct event_code {
	uint32_t type;
	uint64_t config, config1;
	bool user, kernel;
	unsigned precision;
};

struct libpfm *libpfm_open(struct error *err);
void libpfm_close(struct libpfm *libpfm); // Accepts NULL.

// err->code is ENOENT if this CPU has no event of that name.
bool libpfm_encode(struct libpfm *libpfm, const char *name, struct event_code *out,
		   struct error *err);
// Each event of this CPU, and each of its unit masks as EVENT:MASK.
void libpfm_list(struct libpfm *libpfm, event_visit *visit, void *context);
