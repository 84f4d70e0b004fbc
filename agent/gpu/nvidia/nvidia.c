// The source for NVIDIA GPUs: finding them, and the readings of a whole GPU.
#include "agent/gpu/nvidia/nvidia.h"

#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>

#define FIRST_PID_NAMESPACE 0xeffffffc // The inode that the kernel fixes for it.

static int32_t read_utilization(struct nvidia *nvidia, struct nvidia_gpu *gpu)
{
	if (gpu->parts.mig)
		return PERFSNAP_OK; // The GPM counters give it, where there are any.
	struct nv_utilization busy = { 0 };
	uint32_t status = NVML(&nvidia->nvml, DeviceGetUtilizationRates, gpu->handle, &busy);
	if (status != NV_SUCCESS)
		return nvml_outcome(status);
	if (busy.gpu > 100)
		return PERFSNAP_FAILED;
	nvidia_emit(nvidia, gpu, GPU_UTILIZATION, NULL, NULL, busy.gpu);
	return PERFSNAP_OK;
}

static int32_t read_memory(struct nvidia *nvidia, struct nvidia_gpu *gpu)
{
	struct nv_memory_2 memory;
	uint32_t status = nvml_memory(&nvidia->nvml, gpu->handle, &memory);
	if (status == NV_SUCCESS) {
		nvidia_emit(nvidia, gpu, GPU_MEMORY_USED, NULL, NULL, (double)memory.used);
		nvidia_emit(nvidia, gpu, GPU_MEMORY_TOTAL, NULL, NULL, (double)memory.total);
	}
	return nvml_outcome(status);
}

static int32_t read_power(struct nvidia *nvidia, struct nvidia_gpu *gpu)
{
	uint32_t milliwatts = 0;
	uint32_t status = NVML(&nvidia->nvml, DeviceGetPowerUsage, gpu->handle, &milliwatts);
	if (status == NV_SUCCESS)
		nvidia_emit(nvidia, gpu, GPU_POWER, NULL, NULL, milliwatts / 1e3);
	return nvml_outcome(status);
}

static int32_t read_temperature(struct nvidia *nvidia, struct nvidia_gpu *gpu)
{
	struct nv_temperature die = { NV_VERSION(struct nv_temperature, 1), NV_SENSOR_GPU };
	uint32_t status = NVML(&nvidia->nvml, DeviceGetTemperatureV, gpu->handle, &die);
	if (status == NV_FUNCTION_NOT_FOUND)
		status = NVML(&nvidia->nvml, DeviceGetTemperature, gpu->handle, NV_SENSOR_GPU,
			      (uint32_t *)&die.celsius);
	if (status == NV_SUCCESS)
		nvidia_emit(nvidia, gpu, GPU_TEMPERATURE, "sensor", "gpu", die.celsius);
	return nvml_outcome(status);
}

static int32_t read_memory_temperature(struct nvidia *nvidia, struct nvidia_gpu *gpu)
{
	struct nv_field field = { NV_FIELD_MEMORY_TEMPERATURE };
	uint32_t status = NVML(&nvidia->nvml, DeviceGetFieldValues, gpu->handle, 1, &field);
	if (status != NV_SUCCESS || field.status != NV_SUCCESS)
		return nvml_outcome(status ?: field.status);
	if (field.type != NV_VALUE_U32 || !field.value.u32)
		return PERFSNAP_ABSENT;
	nvidia_emit(nvidia, gpu, GPU_TEMPERATURE, "sensor", "memory", field.value.u32);
	return PERFSNAP_OK;
}

static uint32_t read_clock(struct nvidia *nvidia, struct nvidia_gpu *gpu, uint32_t clock,
			   const char *name)
{
	uint32_t megahertz = 0;
	uint32_t status = NVML(&nvidia->nvml, DeviceGetClockInfo, gpu->handle, clock, &megahertz);
	if (status == NV_SUCCESS)
		nvidia_emit(nvidia, gpu, GPU_CLOCK, "clock", name, megahertz * 1e6);
	return status;
}

static int32_t read_clocks(struct nvidia *nvidia, struct nvidia_gpu *gpu)
{
	return nvml_either(read_clock(nvidia, gpu, NV_CLOCK_SM, "shader"),
			   read_clock(nvidia, gpu, NV_CLOCK_MEMORY, "memory"));
}

static uint32_t read_errors(struct nvidia *nvidia, struct nvidia_gpu *gpu, uint32_t kind,
			    const char *name)
{
	uint64_t count = 0;
	uint32_t status = NVML(&nvidia->nvml, DeviceGetTotalEccErrors, gpu->handle, kind,
			       NV_SINCE_DRIVER_LOAD, &count);
	if (status == NV_SUCCESS)
		nvidia_emit(nvidia, gpu, GPU_ECC_ERRORS, "kind", name, (double)count);
	return status;
}

static int32_t read_ecc(struct nvidia *nvidia, struct nvidia_gpu *gpu)
{
	return nvml_either(read_errors(nvidia, gpu, NV_CORRECTED, "correctable"),
			   read_errors(nvidia, gpu, NV_UNCORRECTED, "uncorrectable"));
}

static int32_t read_throttle(struct nvidia *nvidia, struct nvidia_gpu *gpu)
{
	const struct nvml *nvml = &nvidia->nvml;
	uint64_t bits = 0;
	uint32_t status = NVML(nvml, DeviceGetCurrentClocksEventReasons, gpu->handle, &bits);
	if (status == NV_FUNCTION_NOT_FOUND)
		status = NVML(nvml, DeviceGetCurrentClocksThrottleReasons, gpu->handle, &bits);
	if (status == NV_SUCCESS) {
		nvidia_emit(nvidia, gpu, GPU_THROTTLE_REASONS, NULL, NULL, (double)bits);
		nvidia_emit(nvidia, gpu, GPU_THROTTLED, NULL, NULL, (bits & NV_THROTTLE_BITS) != 0);
	}
	return nvml_outcome(status);
}

#define PROBES(X)                                                       \
	X(read_utilization, "the utilization", PERFSNAP_PROBE_FREQUENT) \
	X(nvidia_read_mig, "the MIG instances", 0)                      \
	X(read_memory, "the memory", 0)                                 \
	X(read_power, "the power", 0)                                   \
	X(read_temperature, "the temperature", 0)                       \
	X(read_memory_temperature, "the memory temperature", 0)         \
	X(read_clocks, "the clocks", 0)                                 \
	X(read_ecc, "the ECC errors", 0)                                \
	X(read_throttle, "the throttle status", 0)                      \
	X(nvidia_read_holders, "the processes", 0)                      \
	X(nvidia_read_holders_use, "the processes' use", 0)             \
	X(nvidia_read_gpm, "the GPM counters", 0)
#define PROBE(function, name, flags) { name, flags },
#define READER(function, name, flags) function,

static const struct perfsnap_probe probes[] = { PROBES(PROBE) };
static int32_t (*const readers[])(struct nvidia *, struct nvidia_gpu *) = { PROBES(READER) };

static int32_t nvidia_read(void *state, uint32_t device, uint32_t probe)
{
	struct nvidia *nvidia = state;
	for (uint32_t i = 0; i < nvidia->gpu_count; i++)
		if (nvidia->gpus[i].number == device)
			return readers[probe](nvidia, &nvidia->gpus[i]);
	return PERFSNAP_ABSENT;
}

static uint32_t add_gpu(struct nvidia *nvidia, uint32_t index)
{
	const struct nvml *nvml = &nvidia->nvml;
	struct nvidia_gpu *gpu = &nvidia->gpus[nvidia->gpu_count];
	struct nv_pci pci = { 0 };
	uint32_t status = nvml->DeviceGetHandleByIndex_v2(index, &gpu->handle);
	if (status == NV_SUCCESS)
		status = nvml->DeviceGetPciInfo_v3(gpu->handle, &pci);
	if (status != NV_SUCCESS)
		return status;

	// Only the text has the function's number.
	const char *dot = memchr(pci.address, '.', sizeof(pci.address) - 1);
	char address[32], model[96] = "";
	snprintf(address, sizeof(address), "%04x:%02x:%02x.%c", pci.domain, pci.bus, pci.device,
		 dot ? dot[1] : '0');
	bool named = NVML(nvml, DeviceGetName, gpu->handle, model, sizeof(model)) == NV_SUCCESS;
	gpu->number = nvidia->host->add_device(
		nvidia->host, &(struct perfsnap_device){ address, "nvidia", named ? model : NULL });
	nvidia->gpu_count++;
	return NV_SUCCESS;
}

static bool add_gpus(struct nvidia *nvidia, struct error *err)
{
	const struct nvml *nvml = &nvidia->nvml;
	uint32_t count = 0, status = nvml->DeviceGetCount_v2(&count);
	if (status != NV_SUCCESS)
		return error_set(err, EIO, "NVML cannot count the GPUs: %s",
				 nvml->ErrorString(status));
	error_format(err, ENODEV, "NVML sees no GPU");
	for (uint32_t index = 0; index < MIN(count, PERFSNAP_MAX_DEVICES); index++) {
		status = add_gpu(nvidia, index);
		if (status == NV_SUCCESS)
			continue;
		error_format(err, EIO, "NVML cannot open its GPU %u: %s", index,
			     nvml->ErrorString(status));
		nvidia->host->warn(nvidia->host, err->text);
	}
	return nvidia->gpu_count > 0;
}

static void nvidia_close(void *state)
{
	struct nvidia *nvidia = state;
	for (uint32_t i = 0; i < nvidia->gpu_count; i++) {
		nvidia_free_gpm(nvidia, &nvidia->gpus[i]);
		vec_free(&nvidia->gpus[i].holders);
	}
	nvml_deinit(&nvidia->nvml);
	free(nvidia);
}

static int32_t nvidia_open(struct perfsnap_host *host, void **state)
{
	struct error err;
	struct nvidia *nvidia = mem_zeroed(1, sizeof(*nvidia));
	nvidia->host = host;
	if (!nvml_init(&nvidia->nvml, host->option(host, "library"), &err)) {
		host->explain(host, err.text);
		free(nvidia);
		return err.code == ENOENT ? PERFSNAP_ABSENT : PERFSNAP_FAILED;
	}
	if (!add_gpus(nvidia, &err)) {
		host->explain(host, err.text);
		nvidia_close(nvidia);
		return PERFSNAP_FAILED;
	}
	struct stat pids;
	nvidia->own_pid_namespace =
		stat("/proc/self/ns/pid", &pids) != 0 || pids.st_ino != FIRST_PID_NAMESPACE;

	char driver[80] = "unknown";
	(void)NVML(&nvidia->nvml, SystemGetDriverVersion, driver, sizeof(driver));
	SCOPED(mem_release)
	char *text = mem_printf("through %s, driver %s", nvidia->nvml.path, driver);
	host->explain(host, text);
	*state = nvidia;
	return PERFSNAP_OK;
}

static uint32_t nvidia_detect(void)
{
	SCOPED(globfree) glob_t found = { 0 };
	glob("/proc/driver/nvidia/gpus/*", GLOB_NOSORT, NULL, &found);
	// A sandbox may show only the device.
	return found.gl_pathc ?: access("/dev/nvidiactl", F_OK) == 0;
}

static const struct perfsnap_source source = {
	.version = PERFSNAP_PLUGIN_VERSION,
	.probe_count = ARRAY_SIZE(probes),
	.probes = probes,
	.options = (const char *const[]){ "library", NULL },
	.open = nvidia_open,
	.read = nvidia_read,
	.close = nvidia_close,
};

const struct gpu_builtin gpu_nvidia = {
	.name = "NVIDIA",
	.source = &source,
	.detect = nvidia_detect,
	.flags = { { "nvml-library", "library", "PATH", "load NVIDIA's NVML from this file" } },
};
