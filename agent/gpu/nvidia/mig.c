// MIG, which divides a GPU into instances that come and go while the driver runs.
#include <stdio.h>

#include "agent/gpu/nvidia/nvidia.h"

static const struct perfsnap_metric memory_used = { "gpu_mig_memory_used", "bytes",
						    "Memory in use in a MIG instance." };
static const struct perfsnap_metric memory_total = { "gpu_mig_memory_total", "bytes",
						     "The size of a MIG instance's memory." };

static uint32_t find_parts(const struct nvml *nvml, struct nv_device *gpu,
			   struct nvidia_parts *parts)
{
	uint32_t slots = 0, status = NVML(nvml, DeviceGetMaxMigDeviceCount, gpu, &slots);
	for (uint32_t slot = 0; status == NV_SUCCESS && slot < MIN(slots, NVIDIA_MAX_PARTS);
	     slot++) {
		struct nvidia_part part = { .first_of_instance = true };
		// Slots have holes, and a container may be shown only some of the devices.
		if (NVML(nvml, DeviceGetMigDeviceHandleByIndex, gpu, slot, &part.handle) ||
		    NVML(nvml, DeviceGetGpuInstanceId, part.handle, &part.instance))
			continue;
		for (uint32_t i = 0; i < parts->count; i++)
			part.first_of_instance &= parts->items[i].instance != part.instance;
		snprintf(part.label, sizeof(part.label), "%u", part.instance);
		parts->items[parts->count++] = part;
	}
	return status;
}

int32_t nvidia_read_mig(struct nvidia *nvidia, struct nvidia_gpu *gpu)
{
	const struct nvml *nvml = &nvidia->nvml;
	struct perfsnap_host *host = nvidia->host;
	uint32_t mode = 0, pending;
	uint32_t status = NVML(nvml, DeviceGetMigMode, gpu->handle, &mode, &pending);
	gpu->parts = (struct nvidia_parts){ .mig = status == NV_SUCCESS && mode };
	if (gpu->parts.mig)
		status = find_parts(nvml, gpu->handle, &gpu->parts);

	for (uint32_t i = 0; i < gpu->parts.count; i++) {
		const struct nvidia_part *part = &gpu->parts.items[i];
		if (!part->first_of_instance)
			continue;
		struct nv_memory_2 memory;
		if (nvml_memory(nvml, part->handle, &memory) != NV_SUCCESS)
			continue;
		const char *labels[] = { "mig", part->label, NULL };
		host->emit(host, gpu->number, &memory_used, labels, (double)memory.used);
		host->emit(host, gpu->number, &memory_total, labels, (double)memory.total);
	}
	return nvml_outcome(status);
}
