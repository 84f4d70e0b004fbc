// Stands for NVML and its GPUs, and is compiled against NVIDIA's own header. Each call answers from
// the folder `state` beside this library: state/0.power holds GPU 0's milliwatts, or "error 15",
// or "abort". A missing file means that the GPU has no such thing. MIG devices are 0.1, 0.2, ...
#if __has_include(<nvml.h>)
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <dlfcn.h>
#include <limits.h>
#include <nvml.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_NUMBERS 4096

struct nvmlDevice_st {
	char name[8];
};

struct nvmlGpmSample_st {
	char of[24];
	unsigned sequence;
};

static struct nvmlDevice_st devices[8][8]; // [gpu][0] is the whole of it.
static char text[64 * 1024];
static unsigned long long numbers[MAX_NUMBERS];
static unsigned number_count;
static bool started;

static nvmlReturn_t load(const char *device, const char *key)
{
	Dl_info self;
	char path[PATH_MAX];
	if (!started || !dladdr(devices, &self))
		return NVML_ERROR_UNINITIALIZED;
	snprintf(path, sizeof(path), "%.*s/state/%s.%s",
		 (int)(strrchr(self.dli_fname, '/') - self.dli_fname), self.dli_fname, device, key);
	FILE *file = fopen(path, "r");
	if (!file)
		return NVML_ERROR_NOT_SUPPORTED;
	text[fread(text, 1, sizeof(text) - 1, file)] = 0;
	fclose(file);
	if (strcmp(text, "abort") == 0)
		abort();
	if (strncmp(text, "error ", 6) == 0)
		return (nvmlReturn_t)strtol(text + 6, NULL, 10);
	char *at = text, *end;
	for (number_count = 0; number_count < MAX_NUMBERS; number_count++, at = end) {
		numbers[number_count] = strtoull(at, &end, 10);
		if (end == at)
			break;
	}
	return NVML_SUCCESS;
}

#define LOAD(device, key)                                \
	do {                                             \
		nvmlReturn_t status = load(device, key); \
		if (status != NVML_SUCCESS)              \
			return status;                   \
	} while (0)

#define GIVE(device, key, out)             \
	do {                               \
		LOAD((device)->name, key); \
		*(out) = numbers[0];       \
		return NVML_SUCCESS;       \
	} while (0)

nvmlReturn_t nvmlInit_v2(void)
{
	started = true;
	LOAD("all", "count");
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown(void)
{
	started = false;
	return NVML_SUCCESS;
}

const char *nvmlErrorString(nvmlReturn_t result)
{
	return result == NVML_ERROR_GPU_IS_LOST ? "GPU is lost" : "Some other error";
}

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned int length)
{
	snprintf(version, length, "%d.double", NVML_API_VERSION);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned int *deviceCount)
{
	GIVE(&(struct nvmlDevice_st){ "all" }, "count", deviceCount);
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned int index, nvmlDevice_t *device)
{
	*device = devices[index];
	snprintf((*device)->name, sizeof((*device)->name), "%u", index % 8);
	LOAD((*device)->name, "pci");
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned int length)
{
	LOAD(device->name, "name");
	return snprintf(name, length, "%s", text) < (int)length ? NVML_SUCCESS
								: NVML_ERROR_INSUFFICIENT_SIZE;
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci)
{
	LOAD(device->name, "pci");
	*pci = (nvmlPciInfo_t){ .domain = numbers[0], .bus = numbers[1], .device = numbers[2] };
	snprintf(pci->busId, sizeof(pci->busId), NVML_DEVICE_PCI_BUS_ID_FMT,
		 NVML_DEVICE_PCI_BUS_ID_FMT_ARGS(pci));
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *utilization)
{
	utilization->memory = 1;
	GIVE(device, "busy", &utilization->gpu);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory)
{
	LOAD(device->name, "memory"); // Total, reserved, used.
	*memory = (nvmlMemory_t){ .total = numbers[0], .used = numbers[1] + numbers[2] };
	memory->free = memory->total - memory->used;
	return NVML_SUCCESS;
}

#ifndef BEFORE_510
nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory)
{
	if (memory->version != nvmlMemory_v2)
		return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	LOAD(device->name, "memory");
	memory->total = numbers[0];
	memory->reserved = numbers[1];
	memory->used = numbers[2];
	memory->free = numbers[0] - numbers[1] - numbers[2];
	return NVML_SUCCESS;
}
#endif

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned int *power)
{
	GIVE(device, "power", power);
}

#ifdef nvmlTemperature_v1
nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t device, nvmlTemperature_t *temperature)
{
	if (temperature->version != nvmlTemperature_v1 ||
	    temperature->sensorType != NVML_TEMPERATURE_GPU)
		return NVML_ERROR_INVALID_ARGUMENT;
	GIVE(device, "temperature", (unsigned *)&temperature->temperature);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device,
						    unsigned long long *clocksEventReasons)
{
	GIVE(device, "reasons", clocksEventReasons);
}

nvmlReturn_t nvmlDeviceGetRunningProcessDetailList(nvmlDevice_t device,
						   nvmlProcessDetailList_t *plist)
{
	(void)device, (void)plist;
	return NVML_ERROR_NOT_SUPPORTED;
}
#else
nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensorType,
				      unsigned int *temp)
{
	if (sensorType != NVML_TEMPERATURE_GPU)
		return NVML_ERROR_INVALID_ARGUMENT;
	GIVE(device, "temperature", temp);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device,
						       unsigned long long *clocksThrottleReasons)
{
	GIVE(device, "reasons", clocksThrottleReasons);
}
#endif

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int valuesCount,
				      nvmlFieldValue_t *values)
{
	for (nvmlFieldValue_t *field = values; field < values + valuesCount; field++) {
		bool known = field->fieldId == NVML_FI_DEV_MEMORY_TEMP;
		field->nvmlReturn = load(device->name, known ? "memory_temperature" : "none");
		field->valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
		field->value.uiVal = numbers[0];
	}
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned int *clock)
{
	GIVE(device, type == NVML_CLOCK_SM ? "sm" : type == NVML_CLOCK_MEM ? "mem" : "none", clock);
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t errorType,
					 nvmlEccCounterType_t counterType,
					 unsigned long long *eccCounts)
{
	if (counterType != NVML_VOLATILE_ECC)
		return NVML_ERROR_NOT_SUPPORTED;
	GIVE(device, errorType == NVML_MEMORY_ERROR_TYPE_CORRECTED ? "corrected" : "uncorrected",
	     eccCounts);
}

// The file has a pid and its bytes for each process.
static nvmlReturn_t list(nvmlDevice_t device, const char *key, unsigned int *count, void *infos,
			 size_t stride)
{
	LOAD(device->name, key);
	unsigned room = *count;
	*count = number_count / 2;
	if (*count > room)
		return NVML_ERROR_INSUFFICIENT_SIZE;
	for (size_t i = 0; i < *count; i++)
		*(nvmlProcessInfo_v2_t *)((char *)infos + i * stride) =
			(nvmlProcessInfo_v2_t){ numbers[2 * i], numbers[2 * i + 1], ~0u, ~0u };
	return NVML_SUCCESS;
}

// With the older header it is one of the first drivers of release 535, whose _v3 records are
// longer.
#ifdef nvmlTemperature_v1
#define STRIDE_3 sizeof(nvmlProcessInfo_t)
#else
#define STRIDE_3 (sizeof(nvmlProcessInfo_t) + 8)
#endif

#define LISTS(kind, key)                                                                   \
	nvmlReturn_t nvmlDeviceGet##kind##RunningProcesses_v2(                             \
		nvmlDevice_t device, unsigned int *infoCount, nvmlProcessInfo_v2_t *infos) \
	{                                                                                  \
		return list(device, key, infoCount, infos, sizeof(*infos));                \
	}                                                                                  \
	nvmlReturn_t nvmlDeviceGet##kind##RunningProcesses_v3(                             \
		nvmlDevice_t device, unsigned int *infoCount, nvmlProcessInfo_t *infos)    \
	{                                                                                  \
		return list(device, key, infoCount, infos, STRIDE_3);                      \
	}

LISTS(Compute, "compute")
LISTS(Graphics, "graphics")
LISTS(MPSCompute, "mps")

// The file has a pid, a time and a percentage for each sample.
nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device,
					     nvmlProcessUtilizationSample_t *utilization,
					     unsigned int *processSamplesCount,
					     unsigned long long lastSeenTimeStamp)
{
	LOAD(device->name, "samples");
	unsigned count = 0;
	for (const unsigned long long *at = numbers; at + 2 < numbers + number_count; at += 3) {
		if (at[1] <= lastSeenTimeStamp)
			continue;
		if (count == *processSamplesCount)
			return NVML_ERROR_INSUFFICIENT_SIZE;
		utilization[count++] = (nvmlProcessUtilizationSample_t){
			.pid = at[0], .timeStamp = at[1], .smUtil = at[2], .memUtil = 1
		};
	}
	if (!count)
		return NVML_ERROR_NOT_FOUND;
	*processSamplesCount = count;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned int *currentMode,
				  unsigned int *pendingMode)
{
	*pendingMode = NVML_DEVICE_MIG_ENABLE;
	GIVE(device, "mig", currentMode);
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned int *count)
{
	(void)device;
	*count = 7;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned int index,
						 nvmlDevice_t *migDevice)
{
	*migDevice = device + 1 + index;
	snprintf((*migDevice)->name, sizeof(device->name), "%c.%u", *device->name, index % 7 + 1);
	return load((*migDevice)->name, "instance") ? NVML_ERROR_NOT_FOUND : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t device, unsigned int *id)
{
	GIVE(device, "instance", id);
}

nvmlReturn_t nvmlDeviceGetAttributes_v2(nvmlDevice_t device, nvmlDeviceAttributes_t *attributes)
{
	*attributes = (nvmlDeviceAttributes_t){ .computeInstanceSliceCount = 1 };
	GIVE(device, "slices", &attributes->gpuInstanceSliceCount);
}

#ifndef BEFORE_510
nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t *gpmSupport)
{
	if (gpmSupport->version != NVML_GPM_SUPPORT_VERSION)
		return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	GIVE(device, "has_gpm", &gpmSupport->isSupportedDevice);
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *gpmSample)
{
	*gpmSample = calloc(1, sizeof(**gpmSample));
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t gpmSample)
{
	free(gpmSample);
	return NVML_SUCCESS;
}

static nvmlReturn_t sample(nvmlGpmSample_t gpmSample)
{
	static unsigned samples_taken;
	LOAD(gpmSample->of, "gpm");
	gpmSample->sequence = ++samples_taken;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t device, nvmlGpmSample_t gpmSample)
{
	snprintf(gpmSample->of, sizeof(gpmSample->of), "%s", device->name);
	return sample(gpmSample);
}

nvmlReturn_t nvmlGpmMigSampleGet(nvmlDevice_t device, unsigned int gpuInstanceId,
				 nvmlGpmSample_t gpmSample)
{
	snprintf(gpmSample->of, sizeof(gpmSample->of), "%s.i%u", device->name, gpuInstanceId);
	return sample(gpmSample);
}

// The file has an id and a value for each metric.
nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *metricsGet)
{
	nvmlGpmMetricsGet_t request = *metricsGet; // All of it, as the header has it.
	if (request.version != NVML_GPM_METRICS_GET_VERSION || !request.sample1->sequence ||
	    request.sample1->sequence >= request.sample2->sequence ||
	    strcmp(request.sample1->of, request.sample2->of) != 0)
		return NVML_ERROR_INVALID_ARGUMENT;
	LOAD(request.sample1->of, "gpm");
	for (unsigned i = 0; i < request.numMetrics; i++) {
		nvmlGpmMetric_t *metric = &request.metrics[i];
		metric->nvmlReturn = NVML_ERROR_NOT_SUPPORTED;
		metric->value = 0;
		for (unsigned at = 0; at + 1 < number_count; at += 2) {
			if (numbers[at] == metric->metricId) {
				metric->nvmlReturn = NVML_SUCCESS;
				metric->value = (double)numbers[at + 1];
			}
		}
	}
	*metricsGet = request;
	return NVML_SUCCESS;
}
#endif
#endif
