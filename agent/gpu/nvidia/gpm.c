// The GPM counters of Hopper and later: what the GPU's units did between two samples.
#include <math.h>

#include "agent/gpu/nvidia/nvidia.h"
#include "base/clock.h"

// The driver renews the counters every 100 ms, and wants samples further apart than that.
#define LEAST_GAP (150 * MILLISECOND)

static const struct perfsnap_metric instance_busy = { "gpu_mig_utilization", "percent",
						      "How busy a MIG instance is." };
static const struct perfsnap_metric sm_activity = { "gpu_sm_activity", "percent",
						    "The share of multiprocessors that had work." };
static const struct perfsnap_metric sm_occupancy = {
	"gpu_sm_occupancy", "percent", "Resident warps, of the most that there can be."
};
static const struct perfsnap_metric pipe_activity = {
	"gpu_pipe_activity", "percent", "The share of time that a kind of arithmetic was done."
};
static const struct perfsnap_metric memory_bandwidth = {
	"gpu_memory_bandwidth", "percent", "Traffic to the GPU's memory, of the most possible."
};
static const struct perfsnap_metric pcie = { "gpu_pcie_traffic", "bytes_per_second",
					     "Traffic over PCIe." };
static const struct perfsnap_metric nvlink = { "gpu_nvlink_traffic", "bytes_per_second",
					       "Traffic over all NVLinks." };

static const struct output {
	enum nv_gpm_id id;
	const struct perfsnap_metric *metric;
	double scale;
	const char *key, *value;
} outputs[] = {
	{ NV_GPM_ANY, &instance_busy, 1 }, // First, as only instances take it.
	{ NV_GPM_SM, &sm_activity, 1 },
	{ NV_GPM_OCCUPANCY, &sm_occupancy, 1 },
	{ NV_GPM_TENSOR, &pipe_activity, 1, "pipe", "tensor" },
	{ NV_GPM_FP64, &pipe_activity, 1, "pipe", "fp64" },
	{ NV_GPM_FP32, &pipe_activity, 1, "pipe", "fp32" },
	{ NV_GPM_FP16, &pipe_activity, 1, "pipe", "fp16" },
	{ NV_GPM_INTEGER, &pipe_activity, 1, "pipe", "integer" },
	{ NV_GPM_DRAM, &memory_bandwidth, 1 },
	{ NV_GPM_PCIE_SENT, &pcie, MIB, "direction", "sent" },
	{ NV_GPM_PCIE_RECEIVED, &pcie, MIB, "direction", "received" },
	{ NV_GPM_NVLINK_SENT, &nvlink, MIB, "direction", "sent" },
	{ NV_GPM_NVLINK_RECEIVED, &nvlink, MIB, "direction", "received" },
};

static uint32_t take_sample(const struct nvml *nvml, struct nv_device *gpu,
			    const struct nvidia_part *part, struct nvidia_gpm *gpm)
{
	uint32_t status = gpm->later ? NV_SUCCESS : NVML(nvml, GpmSampleAlloc, &gpm->later);
	if (status != NV_SUCCESS)
		return status;
	return part ? NVML(nvml, GpmMigSampleGet, gpu, part->instance, gpm->later)
		    : NVML(nvml, GpmSampleGet, gpu, gpm->later);
}

static uint32_t emit_difference(struct nvidia *nvidia, const struct nvidia_gpu *gpu,
				const struct nvidia_part *part, const struct nvidia_gpm *gpm,
				double *busy)
{
	static struct nv_gpm_request request;
	request.version = NV_GPM_VERSION;
	request.count = ARRAY_SIZE(outputs);
	request.earlier = gpm->earlier;
	request.later = gpm->later;
	for (size_t i = 0; i < ARRAY_SIZE(outputs); i++)
		request.metrics[i] = (struct nv_gpm_metric){ outputs[i].id, .value = NAN };
	uint32_t status = NVML(&nvidia->nvml, GpmMetricsGet, &request);

	for (size_t i = part ? 0 : 1; status == NV_SUCCESS && i < ARRAY_SIZE(outputs); i++) {
		const struct output *output = &outputs[i];
		double value = request.metrics[i].value;
		if (request.metrics[i].status != NV_SUCCESS || !isfinite(value) || value < 0)
			continue;
		if (output->id == NV_GPM_ANY)
			*busy = value;
		const char *labels[] = { "mig", part ? part->label : NULL, output->key,
					 output->value, NULL };
		nvidia->host->emit(nvidia->host, gpu->number, output->metric,
				   part ? labels : labels + 2, value * output->scale);
	}
	return status;
}

// `part` is NULL for a whole GPU. Sets *busy if an instance gave that.
static uint32_t read_one(struct nvidia *nvidia, const struct nvidia_gpu *gpu,
			 const struct nvidia_part *part, struct nvidia_gpm *gpm, double *busy)
{
	uint32_t instance = part ? part->instance : UINT32_MAX;
	bool primed = gpm->primed && gpm->instance == instance;
	gpm->primed = false;
	uint32_t status = take_sample(&nvidia->nvml, gpu->handle, part, gpm);
	if (status != NV_SUCCESS)
		return status;
	if (primed)
		status = emit_difference(nvidia, gpu, part, gpm, busy);
	*gpm = (struct nvidia_gpm){ gpm->later, gpm->earlier, true, instance };
	return status;
}

// NVML gives no utilization for a divided GPU, so it is the instances' mean, weighted by size.
static uint32_t read_instances(struct nvidia *nvidia, struct nvidia_gpu *gpu)
{
	uint32_t failure = NV_SUCCESS, slices = 0;
	double sum = 0;
	for (uint32_t i = 0; i < NVIDIA_MAX_PARTS; i++) {
		const struct nvidia_part *part = &gpu->parts.items[i];
		if (i >= gpu->parts.count || !part->first_of_instance) {
			gpu->gpm[i].primed = false;
			continue;
		}
		double busy = NAN;
		struct nv_attributes size = { 0 };
		failure = read_one(nvidia, gpu, part, &gpu->gpm[i], &busy) ?: failure;
		if (NVML(&nvidia->nvml, DeviceGetAttributes_v2, part->handle, &size) != NV_SUCCESS)
			busy = NAN;
		sum += busy * size.gpu_slices;
		slices += size.gpu_slices;
	}
	if (slices && !isnan(sum))
		nvidia_emit(nvidia, gpu, GPU_UTILIZATION, NULL, NULL, MIN(sum / slices, 100));
	return failure;
}

int32_t nvidia_read_gpm(struct nvidia *nvidia, struct nvidia_gpu *gpu)
{
	if (!gpu->has_gpm) {
		struct nv_gpm_support answer = { NV_GPM_VERSION };
		uint32_t status = NVML(&nvidia->nvml, GpmQueryDeviceSupport, gpu->handle, &answer);
		gpu->has_gpm = status == NV_SUCCESS && answer.supported;
		if (!gpu->has_gpm)
			return PERFSNAP_ABSENT;
	}
	if (clock_monotonic() - gpu->gpm_asked_at < LEAST_GAP)
		return PERFSNAP_OK;
	uint32_t status = gpu->parts.mig ? read_instances(nvidia, gpu)
					 : read_one(nvidia, gpu, NULL, gpu->gpm, &(double){ 0 });
	gpu->gpm_asked_at = clock_monotonic();
	return nvml_outcome(status);
}

void nvidia_free_gpm(struct nvidia *nvidia, struct nvidia_gpu *gpu)
{
	for (size_t i = 0; i < ARRAY_SIZE(gpu->gpm); i++) {
		if (gpu->gpm[i].earlier)
			(void)NVML(&nvidia->nvml, GpmSampleFree, gpu->gpm[i].earlier);
		if (gpu->gpm[i].later)
			(void)NVML(&nvidia->nvml, GpmSampleFree, gpu->gpm[i].later);
	}
}
