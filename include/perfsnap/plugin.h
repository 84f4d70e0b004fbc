// The interface between perfsnap-agent and a source of counters. docs/plugins.md is its manual.
//
// A source runs in a child process of its own, freshly executed, so it may block, crash, leak and
// start threads. The agent calls it from one thread, at the rates that the user chose. SIGTERM is
// blocked, and must stay so in every thread: it is how the agent asks for close().
//
// What is here never changes. A later version only adds constants, and fields at the end of any
// struct but perfsnap_probe, for which zero means "as before". So a plug-in built against any
// version runs in any agent, provided that it looks at host->version before it uses a field that
// came after version 1. An agent ignores flags that it does not know, and takes a status that it
// does not know for PERFSNAP_FAILED.
#ifndef PERFSNAP_PLUGIN_H
#define PERFSNAP_PLUGIN_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PERFSNAP_PLUGIN_VERSION 1

#define PERFSNAP_MAX_DEVICES 64
#define PERFSNAP_MAX_PROBES 32
#define PERFSNAP_NO_DEVICE UINT32_MAX

// What open() and read() return.
#define PERFSNAP_OK 0
#define PERFSNAP_ABSENT 1 // There is no such thing here.
#define PERFSNAP_FAILED 2 // It may work the next time.

#define PERFSNAP_METRIC_CUMULATIVE 0x1u // A total that only grows, until a reset.

// Names, units and the keys of labels match [a-z][a-z0-9_]*. All other text is UTF-8.
struct perfsnap_metric {
	const char *name; // At most 63 bytes, without the unit: "gpu_power".
	const char *unit; // At most 23 bytes: "watts", or "count" for a plain number.
	const char *help; // A sentence, cut at 127 bytes.
	uint32_t flags;
};

// A GPU. Its series get the labels `pci`, `vendor`, `model` and `gpu`.
struct perfsnap_device {
	// What tells two sources that they see the same GPU: its address as in /sys/bus/pci/devices
	// ("0000:c1:00.0"), or off that bus the kernel's name for the device. At most 47 bytes.
	const char *pci;
	const char *vendor; // In lower case: "amd", "nvidia", "intel".
	const char *model; // NULL if unknown.
};

#define PERFSNAP_HOST_RESTARTED 0x1u // An earlier process of this source ended abruptly.

// What the agent gives to a source. It lasts until close() returns. Its functions copy what they
// are given, never wait for the agent, and may be called from any thread, but not from a signal
// handler or a forked process.
struct perfsnap_host {
	uint32_t version; // The agent's PERFSNAP_PLUGIN_VERSION.
	uint32_t flags;
	int64_t frequent_period_ns; // Between the calls of a frequent probe.
	int64_t period_ns; // Between those of any other.

	// The value that the user gave for one of the source's options, or NULL. It lasts as
	// long as the host.
	const char *(*option)(struct perfsnap_host *host, const char *key);
	// Usually from open(). Devices count from 0 in the order of these calls, and one that was
	// added before keeps its number. Past the limit, or for a `pci` that is empty or too
	// long, it returns PERFSNAP_MAX_DEVICES, whose readings count as dropped.
	uint32_t (*add_device)(struct perfsnap_host *host, const struct perfsnap_device *device);

	// Records a reading, stamped with the present time. `device` may be PERFSNAP_NO_DEVICE.
	// `labels` is NULL, or key, value, ..., NULL: at most 4 pairs and 160 bytes, with values
	// from a small set. A reading that is malformed or finds no room is dropped and counted.
	void (*emit)(struct perfsnap_host *host, uint32_t device,
		     const struct perfsnap_metric *metric, const char *const *labels, double value);
	// The same for one process, whose pid is as in this process's /proc. The agent adds the
	// labels `pid`, `process` and `cgroup`, and retires the series when its readings stop.
	void (*emit_process)(struct perfsnap_host *host, uint32_t device, uint32_t pid,
			     const struct perfsnap_metric *metric, const char *const *labels,
			     double value);

	// From open(): the reason for what it is about to return, which goes in the agent's log.
	void (*explain)(struct perfsnap_host *host, const char *text);
	// Something that the operator should put right. The agent logs it, at a limited rate.
	void (*warn)(struct perfsnap_host *host, const char *text);
};

#define PERFSNAP_PROBE_FREQUENT 0x1u // Asked at the rate of utilization.
#define PERFSNAP_PROBE_ONCE 0x2u // Asked once a round, with PERFSNAP_NO_DEVICE, not of each device.

// One question, and so the least that a crash or a hang can cost.
struct perfsnap_probe {
	const char *name; // For the log, where it follows "while reading": "the power".
	uint32_t flags;
};

struct perfsnap_source {
	uint32_t version; // PERFSNAP_PLUGIN_VERSION
	uint32_t probe_count;
	const struct perfsnap_probe *probes;
	const char *const *options; // The keys that it takes, and NULL; or NULL for none.

	// PERFSNAP_ABSENT ends the source. After PERFSNAP_FAILED a new process tries again.
	int32_t (*open)(struct perfsnap_host *host, void **state);
	// Emits any number of readings. `probe` is a position in `probes`. One that answers
	// PERFSNAP_ABSENT, and has never answered PERFSNAP_OK, is asked only every 30 s.
	int32_t (*read)(void *state, uint32_t device, uint32_t probe);
	void (*close)(void *state); // May be NULL. Not called after a crash or a hang.

	// Each may be NULL. A second way that avoids the vendor's library: it is tried when the
	// first fails, and from then on alone if the first crashes. Both reads get either state.
	int32_t (*open_fallback)(struct perfsnap_host *host, void **state);
	int32_t (*read_fallback)(void *state, uint32_t device, uint32_t probe);
};

// The one symbol that a plug-in exports. The source must last as long as the process.
__attribute__((visibility("default"))) const struct perfsnap_source *perfsnap_plugin(void);

#ifdef __cplusplus
}
#endif

#endif
