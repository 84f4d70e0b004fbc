#include "agent/gpu/nvidia/library.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>

#include "base/text.h"
#include "include/perfsnap/plugin.h"

#define FIND(name) (nvml->name = dlsym(nvml->handle, "nvml" #name))

// The first drivers of release 535 lengthened the records of _v3 without a new name. That was
// undone when the detailed list came, so only a library that has the list is trusted with _v3.
static void find_process_lists(struct nvml *nvml)
{
	static const char *const kinds[NV_PROCESS_LISTS] = { "Compute", "Graphics", "MPSCompute" };
	int version = dlsym(nvml->handle, "nvmlDeviceGetRunningProcessDetailList") ? 3 : 2;
	for (int kind = 0; kind < NV_PROCESS_LISTS; kind++) {
		char name[64];
		snprintf(name, sizeof(name), "nvmlDeviceGet%sRunningProcesses_v%d", kinds[kind],
			 version);
		nvml->list_processes[kind] = dlsym(nvml->handle, name);
	}
}

static bool find_functions(struct nvml *nvml)
{
	FIND(SystemGetDriverVersion);
	FIND(DeviceGetName);
	FIND(DeviceGetUtilizationRates);
	FIND(DeviceGetMemoryInfo);
	FIND(DeviceGetMemoryInfo_v2);
	FIND(DeviceGetPowerUsage);
	FIND(DeviceGetTemperature);
	FIND(DeviceGetTemperatureV);
	FIND(DeviceGetFieldValues);
	FIND(DeviceGetClockInfo);
	FIND(DeviceGetTotalEccErrors);
	FIND(DeviceGetCurrentClocksEventReasons);
	FIND(DeviceGetCurrentClocksThrottleReasons);
	FIND(DeviceGetProcessUtilization);
	FIND(DeviceGetMigMode);
	FIND(DeviceGetMaxMigDeviceCount);
	FIND(DeviceGetMigDeviceHandleByIndex);
	FIND(DeviceGetGpuInstanceId);
	FIND(DeviceGetAttributes_v2);
	FIND(GpmQueryDeviceSupport);
	FIND(GpmSampleAlloc);
	FIND(GpmSampleFree);
	FIND(GpmSampleGet);
	FIND(GpmMigSampleGet);
	FIND(GpmMetricsGet);
	find_process_lists(nvml);
	return FIND(Init_v2) && FIND(Shutdown) && FIND(ErrorString) && FIND(DeviceGetCount_v2) &&
	       FIND(DeviceGetHandleByIndex_v2) && FIND(DeviceGetPciInfo_v3);
}

static bool load(struct nvml *nvml, const char *path, struct error *err)
{
	nvml->handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	if (!nvml->handle)
		return error_set(err, ENOENT, "%s", dlerror());
	if (!find_functions(nvml))
		return error_set(err, ENOENT, "%s is not NVML", path);
	text_copy(nvml->path, sizeof(nvml->path), path);
	return true;
}

static bool search(struct nvml *nvml, struct error *err)
{
	// After the loader's path, where container runtimes and NVIDIA's GPU Operator put it.
	static const char *const paths[] = {
		"libnvidia-ml.so.1",
		"/usr/local/nvidia/lib64/libnvidia-ml.so.1",
		"/run/nvidia/driver/usr/lib64/libnvidia-ml.so.1",
		"/run/nvidia/driver/usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1",
		"/run/nvidia/driver/usr/lib/aarch64-linux-gnu/libnvidia-ml.so.1",
	};
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		if (load(nvml, paths[i], err))
			return true;
	return error_set(err, ENOENT,
			 "NVML (libnvidia-ml.so.1) was not found: install the driver's utilities, "
			 "or give --nvml-library");
}

bool nvml_init(struct nvml *nvml, const char *path, struct error *err)
{
	if (!(path ? load(nvml, path, err) : search(nvml, err)))
		return false;
	uint32_t status = nvml->Init_v2();
	if (status != NV_SUCCESS)
		return error_set(err, EIO, "%s did not start (status %u, %s)", nvml->path, status,
				 nvml->ErrorString(status));
	return true;
}

void nvml_deinit(struct nvml *nvml)
{
	nvml->Shutdown();
}

int32_t nvml_outcome(uint32_t status)
{
	switch (status) {
	case NV_SUCCESS:
		return PERFSNAP_OK;
	case NV_NOT_SUPPORTED:
	case NV_NO_PERMISSION:
	case NV_FUNCTION_NOT_FOUND:
	case NV_DEPRECATED:
		return PERFSNAP_ABSENT;
	default:
		return PERFSNAP_FAILED;
	}
}

int32_t nvml_either(uint32_t first, uint32_t second)
{
	int32_t a = nvml_outcome(first), b = nvml_outcome(second);
	return a == PERFSNAP_ABSENT || b == PERFSNAP_FAILED ? b : a;
}

uint32_t nvml_memory(const struct nvml *nvml, struct nv_device *device, struct nv_memory_2 *out)
{
	*out = (struct nv_memory_2){ NV_VERSION(struct nv_memory_2, 2) };
	uint32_t status = NVML(nvml, DeviceGetMemoryInfo_v2, device, out);
	if (status != NV_FUNCTION_NOT_FOUND)
		return status;
	struct nv_memory_1 old = { 0 };
	status = NVML(nvml, DeviceGetMemoryInfo, device, &old);
	out->total = old.total;
	out->used = old.used;
	return status;
}
