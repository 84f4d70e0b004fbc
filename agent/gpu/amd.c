// The source for AMD GPUs: ROCm SMI first, and the driver's files as the fallback.
#include <errno.h>
#include <stdio.h>

#include "agent/gpu/amd_sysfs.h"
#include "agent/gpu/rocm_smi.h"
#include "agent/gpu/sources.h"

static const struct gpu_probe probes[AMD_PROBE_COUNT] = {
	[AMD_BUSY] = { "the utilization", .frequent = true },
	[AMD_MEMORY_USED] = { "the memory in use" },
	[AMD_MEMORY_TOTAL] = { "the memory size" },
	[AMD_POWER] = { "the power" },
	[AMD_EDGE_TEMPERATURE] = { "the edge temperature" },
	[AMD_JUNCTION_TEMPERATURE] = { "the junction temperature" },
	[AMD_MEMORY_TEMPERATURE] = { "the memory temperature" },
	[AMD_SHADER_CLOCK] = { "the shader clock" },
	[AMD_MEMORY_CLOCK] = { "the memory clock" },
	[AMD_ECC] = { "the ECC errors" },
	[AMD_THROTTLE] = { "the throttle status" },
};

// The series that each answer goes to.
static const struct output {
	enum amd_probe probe;
	int answer;
	enum gpu_metric_id metric;
	double per_unit; // The answer is divided by it.
	const char *key, *value;
} outputs[] = {
	{ AMD_BUSY, 0, GPU_UTILIZATION, 1 },
	{ AMD_MEMORY_USED, 0, GPU_MEMORY_USED, 1 },
	{ AMD_MEMORY_TOTAL, 0, GPU_MEMORY_TOTAL, 1 },
	{ AMD_POWER, 0, GPU_POWER, 1e6 },
	{ AMD_EDGE_TEMPERATURE, 0, GPU_TEMPERATURE, 1e3, "sensor", "edge" },
	{ AMD_JUNCTION_TEMPERATURE, 0, GPU_TEMPERATURE, 1e3, "sensor", "junction" },
	{ AMD_MEMORY_TEMPERATURE, 0, GPU_TEMPERATURE, 1e3, "sensor", "memory" },
	{ AMD_SHADER_CLOCK, 0, GPU_CLOCK, 1, "clock", "shader" },
	{ AMD_MEMORY_CLOCK, 0, GPU_CLOCK, 1, "clock", "memory" },
	{ AMD_ECC, 0, GPU_ECC_ERRORS, 1, "kind", "correctable" },
	{ AMD_ECC, 1, GPU_ECC_ERRORS, 1, "kind", "uncorrectable" },
	{ AMD_THROTTLE, 0, GPU_THROTTLE_REASONS, 1 },
	{ AMD_THROTTLE, 1, GPU_THROTTLED, 1 },
};

struct amd {
	struct gpu_host *host;
	struct rocm_smi *smi; // NULL when opened by the fallback.
	amd_card_list cards;
	struct amd_device {
		int in_library; // Its number there, or -1.
		bool unknown_table; // Its gpu_metrics has a layout that we cannot parse.
		char model[96];
		uint32_t series[ARRAY_SIZE(outputs)]; // 0 until the first reading.
	} devices[GPU_MAX_DEVICES];
};

static uint32_t amd_detect(void)
{
	amd_card_list cards = { 0 };
	amd_sysfs_find_cards(&cards);
	uint32_t found = cards.count;
	vec_free(&cards);
	return found;
}

static void amd_close(void *state)
{
	struct amd *amd = state;
	rocm_smi_destroy(amd->smi);
	vec_free(&amd->cards);
	free(amd);
}

static enum gpu_status amd_open(struct gpu_host *host, enum gpu_way way, void **state,
				uint32_t *device_count)
{
	struct error err;
	struct rocm_smi *smi = NULL;
	if (way == GPU_WAY_FIRST) {
		smi = rocm_smi_create(host->library, host->restarted, &err);
		if (!smi) {
			// Many hosts have only the driver, with ROCm in their containers.
			bool wrong_path = *host->library && err.code == ENOENT;
			if (!wrong_path)
				error_prefix(&err, "straight from /sys");
			host->explain(host, err.text);
			return wrong_path ? GPU_ABSENT : GPU_FAILED;
		}
	}
	struct amd *amd = mem_zeroed(1, sizeof(*amd));
	amd->host = host;
	amd->smi = smi;
	amd_sysfs_find_cards(&amd->cards);
	if (!amd->cards.count) {
		host->explain(host, "they have gone from /sys/class/drm");
		amd_close(amd);
		return GPU_FAILED; // The driver may be being reloaded.
	}
	size_t known = 0;
	for (size_t i = 0; i < amd->cards.count; i++) {
		struct amd_device *device = &amd->devices[i];
		amd_sysfs_model(&amd->cards.items[i], device->model, sizeof(device->model));
		device->in_library = smi ? rocm_smi_find(smi, amd->cards.items[i].address) : -1;
		known += device->in_library >= 0;
	}
	if (smi) {
		SCOPED(mem_release)
		char *text = mem_printf("%zu through %s, %zu straight from /sys", known,
					rocm_smi_path(smi), amd->cards.count - known);
		host->explain(host, text);
	}
	*state = amd;
	*device_count = amd->cards.count;
	return GPU_OK;
}

static uint32_t series_of(struct amd *amd, uint32_t device, size_t output)
{
	uint32_t *series = &amd->devices[device].series[output];
	if (*series)
		return *series;
	char index[16];
	snprintf(index, sizeof(index), "%u", device);
	const char *model = amd->devices[device].model, *pci = amd->cards.items[device].address;
	const char *key = outputs[output].key, *value = outputs[output].value;
	const char *labels[] = {
		"gpu", index, "vendor", "amd", "model", model, "pci", pci, key, value, NULL,
	};
	*series = amd->host->declare(amd->host, &gpu_metrics[outputs[output].metric], labels);
	return *series;
}

static enum gpu_status ask(struct amd *amd, uint32_t index, enum amd_probe probe, enum gpu_way way,
			   double answers[2])
{
	struct amd_device *device = &amd->devices[index];
	const struct amd_card *card = &amd->cards.items[index];
	if (way == GPU_WAY_FALLBACK)
		return amd_sysfs_read(card, probe, answers);
	if (device->in_library < 0)
		return GPU_ABSENT;
	// ROCm SMI 7 spends as long on the metrics table as on all the other slow readings
	// together, so it is asked only about the layouts that we do not know.
	if (probe == AMD_THROTTLE && !device->unknown_table) {
		enum gpu_status status = amd_sysfs_read(card, probe, answers);
		device->unknown_table = status == GPU_ABSENT;
		if (!device->unknown_table)
			return status;
	}
	return rocm_smi_read(amd->smi, device->in_library, probe, answers);
}

static enum gpu_status amd_read(void *state, uint32_t device, uint32_t probe, enum gpu_way way)
{
	struct amd *amd = state;
	double answers[2] = { 0 };
	enum gpu_status status = ask(amd, device, probe, way, answers);
	if (status != GPU_OK)
		return status;

	if (probe == AMD_BUSY && (answers[0] < 0 || answers[0] > 100))
		return GPU_FAILED;
	if (probe == AMD_THROTTLE) {
		if (answers[0] == UINT32_MAX)
			return GPU_ABSENT;
		answers[1] = answers[0] != 0;
	}
	for (size_t i = 0; i < ARRAY_SIZE(outputs); i++)
		if (outputs[i].probe == probe)
			amd->host->emit(amd->host, series_of(amd, device, i),
					answers[outputs[i].answer] / outputs[i].per_unit);
	return GPU_OK;
}

const struct gpu_source_ops gpu_amd_ops = {
	.name = "AMD",
	.probes = probes,
	.probe_count = AMD_PROBE_COUNT,
	.detect = amd_detect,
	.open = amd_open,
	.read = amd_read,
	.close = amd_close,
};

const struct gpu_source_ops *const gpu_sources[GPU_SOURCE_COUNT] = {
	[GPU_SOURCE_AMD] = &gpu_amd_ops,
};

const struct gpu_builtin gpu_amd = { .name = "AMD", .detect = amd_detect };
