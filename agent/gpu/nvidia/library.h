// The part of NVIDIA's NVML that we call, declared here so that building needs no header of theirs.
// tests/doubles/nvml_layout.c holds every number and layout against the real one.
#pragma once

#include <stdint.h>

#include "base/error.h"

enum nv_status {
	NV_SUCCESS = 0,
	NV_NOT_SUPPORTED = 3,
	NV_NO_PERMISSION = 4,
	NV_NOT_FOUND = 6,
	NV_INSUFFICIENT_SIZE = 7,
	NV_FUNCTION_NOT_FOUND = 13,
	NV_DEPRECATED = 26,
};

enum { NV_CLOCK_SM = 1, NV_CLOCK_MEMORY = 2 };
enum { NV_CORRECTED = 0, NV_UNCORRECTED = 1, NV_SINCE_DRIVER_LOAD = 0 };
enum { NV_SENSOR_GPU = 0, NV_FIELD_MEMORY_TEMPERATURE = 82, NV_VALUE_U32 = 1 };

// The reasons for a low clock that cost speed: the power cap, heat and the power brake.
#define NV_THROTTLE_BITS 0xecu
#define NV_UNAVAILABLE UINT64_MAX
#define NV_VERSION(type, number) ((uint32_t)sizeof(type) | (number) << 24)

enum nv_gpm_id {
	NV_GPM_ANY = 1,
	NV_GPM_SM = 2,
	NV_GPM_OCCUPANCY = 3,
	NV_GPM_INTEGER = 4,
	NV_GPM_TENSOR = 5,
	NV_GPM_DRAM = 10,
	NV_GPM_FP64 = 11,
	NV_GPM_FP32 = 12,
	NV_GPM_FP16 = 13,
	NV_GPM_PCIE_SENT = 20,
	NV_GPM_PCIE_RECEIVED = 21,
	NV_GPM_NVLINK_RECEIVED = 60,
	NV_GPM_NVLINK_SENT = 61,
};
#define NV_GPM_VERSION 1

struct nv_device; // A GPU, or a MIG device within one.
struct nv_gpm_sample;

struct nv_pci {
	char short_address[16];
	uint32_t domain, bus, device, device_id, subsystem_id;
	char address[32]; // "00000000:C1:00.0"
};

struct nv_utilization {
	uint32_t gpu, memory;
};

struct nv_memory_1 {
	uint64_t total, free, used; // Here `used` includes what the driver reserves.
};

struct nv_memory_2 {
	uint32_t version;
	uint64_t total, reserved, free, used;
};

struct nv_temperature {
	uint32_t version, sensor;
	int32_t celsius;
};

struct nv_field {
	uint32_t id, scope;
	int64_t time, latency;
	uint32_t type, status;
	union {
		uint32_t u32;
		uint64_t u64;
	} value;
};

struct nv_process {
	uint32_t pid;
	uint64_t bytes;
	uint32_t gpu_instance, compute_instance;
};

struct nv_process_sample {
	uint32_t pid;
	uint64_t microseconds;
	uint32_t sm, memory, encoder, decoder;
};

struct nv_attributes {
	uint32_t multiprocessors, engines[5], gpu_slices, compute_slices;
	uint64_t mebibytes;
};

struct nv_gpm_support {
	uint32_t version, supported;
};

struct nv_gpm_metric {
	uint32_t id, status;
	double value;
	const char *names[3];
};

struct nv_gpm_request {
	uint32_t version, count;
	struct nv_gpm_sample *earlier, *later;
	// NVIDIA lengthens this without a new version: 98 in CUDA 12.1, and 333 in 13.2.
	struct nv_gpm_metric metrics[2048];
};

enum { NV_COMPUTE, NV_GRAPHICS, NV_MPS, NV_PROCESS_LISTS };

// Each is named as in the library, less its "nvml". One that the driver lacks is NULL.
struct nvml {
	void *handle;
	char path[256];
	uint32_t (*Init_v2)(void);
	uint32_t (*Shutdown)(void);
	const char *(*ErrorString)(uint32_t status);
	uint32_t (*SystemGetDriverVersion)(char *text, uint32_t capacity);
	uint32_t (*DeviceGetCount_v2)(uint32_t *count);
	uint32_t (*DeviceGetHandleByIndex_v2)(uint32_t index, struct nv_device **device);
	uint32_t (*DeviceGetName)(struct nv_device *, char *text, uint32_t capacity);
	uint32_t (*DeviceGetPciInfo_v3)(struct nv_device *, struct nv_pci *);
	uint32_t (*DeviceGetUtilizationRates)(struct nv_device *, struct nv_utilization *);
	uint32_t (*DeviceGetMemoryInfo)(struct nv_device *, struct nv_memory_1 *);
	uint32_t (*DeviceGetMemoryInfo_v2)(struct nv_device *, struct nv_memory_2 *);
	uint32_t (*DeviceGetPowerUsage)(struct nv_device *, uint32_t *milliwatts);
	uint32_t (*DeviceGetTemperature)(struct nv_device *, uint32_t sensor, uint32_t *celsius);
	uint32_t (*DeviceGetTemperatureV)(struct nv_device *, struct nv_temperature *);
	uint32_t (*DeviceGetFieldValues)(struct nv_device *, int count, struct nv_field *);
	uint32_t (*DeviceGetClockInfo)(struct nv_device *, uint32_t clock, uint32_t *megahertz);
	uint32_t (*DeviceGetTotalEccErrors)(struct nv_device *, uint32_t kind, uint32_t since,
					    uint64_t *count);
	uint32_t (*DeviceGetCurrentClocksEventReasons)(struct nv_device *, uint64_t *bits);
	uint32_t (*DeviceGetCurrentClocksThrottleReasons)(struct nv_device *, uint64_t *bits);
	uint32_t (*DeviceGetProcessUtilization)(struct nv_device *, struct nv_process_sample *,
						uint32_t *count, uint64_t after_microseconds);
	uint32_t (*DeviceGetMigMode)(struct nv_device *, uint32_t *current, uint32_t *pending);
	uint32_t (*DeviceGetMaxMigDeviceCount)(struct nv_device *, uint32_t *count);
	uint32_t (*DeviceGetMigDeviceHandleByIndex)(struct nv_device *, uint32_t index,
						    struct nv_device **part);
	uint32_t (*DeviceGetGpuInstanceId)(struct nv_device *, uint32_t *id);
	uint32_t (*DeviceGetAttributes_v2)(struct nv_device *, struct nv_attributes *);
	uint32_t (*GpmQueryDeviceSupport)(struct nv_device *, struct nv_gpm_support *);
	uint32_t (*GpmSampleAlloc)(struct nv_gpm_sample **);
	uint32_t (*GpmSampleFree)(struct nv_gpm_sample *);
	uint32_t (*GpmSampleGet)(struct nv_device *, struct nv_gpm_sample *);
	uint32_t (*GpmMigSampleGet)(struct nv_device *, uint32_t instance, struct nv_gpm_sample *);
	uint32_t (*GpmMetricsGet)(struct nv_gpm_request *);
	// Whichever version of each nvmlDeviceGet*RunningProcesses fills a struct nv_process.
	uint32_t (*list_processes[NV_PROCESS_LISTS])(struct nv_device *, uint32_t *count,
						     struct nv_process *);
};

#define NVML(nvml, name, ...) ((nvml)->name ? (nvml)->name(__VA_ARGS__) : NV_FUNCTION_NOT_FOUND)

// Loads and starts the library at `path`, or the system's if that is NULL. ENOENT means that
// there is none to load.
bool nvml_init(struct nvml *nvml, const char *path, struct error *err);
void nvml_deinit(struct nvml *nvml);

// What a probe answers for a status of the library.
int32_t nvml_outcome(uint32_t status);
// The same for two, either of which is worth having.
int32_t nvml_either(uint32_t first, uint32_t second);
uint32_t nvml_memory(const struct nvml *nvml, struct nv_device *device, struct nv_memory_2 *out);
