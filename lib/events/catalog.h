// The names of CPU events: the kernel's generic ones, perf's, and libpfm4's.
#pragma once

#include "base/buf.h"
#include "events/libpfm.h"

struct generic_event {
	const char *name, *alias, *description; // The alias may be NULL.
	uint32_t type;
	uint64_t config;
};

const struct generic_event *catalog_generic(const char *name); // Or NULL.

// Whether the kernel lets this user sample it. Returns 0 or an errno value.
int catalog_probe(const struct generic_event *event);
bool catalog_has_pmu(void);

// Made when first needed.
struct catalog {
	const char *perf; // Its path; borrowed.
	bool opened;
	struct buf perf_names; // Each ends with a NUL.
	struct libpfm *libpfm; // Or NULL, for the reason below.
	struct error without_libpfm;
};

void catalog_open(struct catalog *catalog);
void catalog_deinit(struct catalog *catalog);

bool catalog_perf_has(struct catalog *catalog, const char *name);
// Whether tracefs is mounted, and open to this user. Without it, no tracepoint is known.
bool catalog_has_tracefs(void);
#define CATALOG_WITHOUT_TRACEFS "tracepoints need a readable tracefs at /sys/kernel/tracing"
// The kernel's number for SYSTEM:NAME, or 0.
uint64_t catalog_tracepoint(const char *name);
void catalog_list(struct catalog *catalog, event_visit *visit, void *context);
