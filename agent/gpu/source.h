// What a source of GPU readings implements, in plain C types. All of it but detect() runs in a
// child process of the source's own, on one thread, so it may block, crash or leak.
#pragma once

#include "include/perfsnap/plugin.h"

#define GPU_MAX_DEVICES 64 // Of one source.
#define GPU_MAX_PROBES 32

enum gpu_status {
	GPU_OK,
	GPU_ABSENT, // There is no such thing here.
	GPU_FAILED, // It may work the next time.
};

// Each call has two ways. The fallback is tried when the first fails, and from then on alone if the
// first crashes. A source with only one way answers GPU_ABSENT to the fallback.
enum gpu_way { GPU_WAY_FIRST, GPU_WAY_FALLBACK };

// What the agent gives to a source. It lasts until close() returns.
struct gpu_host {
	const char *library; // The path that the user chose, or "".
	int restarted; // An earlier process of this source ended abruptly.

	// Adds a series, from read(). `labels` is key, value, ..., NULL. Returns its id, or 0 when
	// it exceeds a limit, and then its readings count as dropped.
	uint32_t (*declare)(struct gpu_host *host, const struct perfsnap_metric *metric,
			    const char *const *labels);
	void (*emit)(struct gpu_host *host, uint32_t series, double value); // Stamped with now.
	// Gives the reason for what open() is about to return.
	void (*explain)(struct gpu_host *host, const char *text);
};

// One question to a device, and so the least that a crash or a hang can cost.
struct gpu_probe {
	const char *name;
	int frequent; // Asked at the utilization's rate.
};

struct gpu_source_ops {
	const char *name;
	const struct gpu_probe *probes;
	uint32_t probe_count;

	// In the agent, so it must not wait for a driver: how many devices there seem to be. A
	// child runs while that is not 0, and is replaced when it changes.
	uint32_t (*detect)(void);
	// GPU_ABSENT from the first way ends the source for good.
	enum gpu_status (*open)(struct gpu_host *host, enum gpu_way way, void **state,
				uint32_t *device_count);
	// Emits any number of readings, or none unless it returns GPU_OK.
	enum gpu_status (*read)(void *state, uint32_t device, uint32_t probe, enum gpu_way way);
	void (*close)(void *state);
};

enum gpu_source { GPU_SOURCE_AMD, GPU_SOURCE_COUNT };

extern const struct gpu_source_ops gpu_amd_ops;
extern const struct gpu_source_ops *const gpu_sources[GPU_SOURCE_COUNT];
