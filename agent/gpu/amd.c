// The source for AMD GPUs: ROCm SMI first, and the driver's files as the fallback.
#include <errno.h>
#include <fcntl.h>

#include "agent/gpu/amd_kfd.h"
#include "agent/gpu/rocm_smi.h"
#include "agent/gpu/sources.h"

// The library takes several times as long over a reading as its file does. So once the two have
// agreed on a reading, the file stands in for this many rounds.
#define TRUSTED_ROUNDS 60
#define DOUBTED_ROUNDS 4 // Before the two are compared again, if they differed.

enum { AMD_PROCESSES = AMD_PROBE_COUNT };

static const struct perfsnap_probe probes[] = {
	[AMD_BUSY] = { "the utilization", PERFSNAP_PROBE_FREQUENT },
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
	[AMD_PROCESSES] = { "the processes", PERFSNAP_PROBE_ONCE },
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
	struct perfsnap_host *host;
	struct rocm_smi *smi; // NULL when opened by the fallback.
	bool all_calls; // No file stands in for the library.
	amd_card_list cards;
	struct amd_kfd kfd;
	struct amd_device {
		int in_library; // Its number there, or -1.
		int folder; // In /sys.
		struct shortcut {
			struct amd_route route; // Empty if the library must be asked.
			unsigned rounds; // For which that holds.
		} shortcuts[AMD_PROBE_COUNT];
	} devices[PERFSNAP_MAX_DEVICES];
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
	for (size_t i = 0; i < amd->cards.count; i++)
		fd_release(&amd->devices[i].folder);
	amd_kfd_deinit(&amd->kfd);
	vec_free(&amd->cards);
	free(amd);
}

// Takes the library, which may be NULL.
static int32_t open_with(struct perfsnap_host *host, struct rocm_smi *smi, void **state)
{
	struct amd *amd = mem_zeroed(1, sizeof(*amd));
	amd->host = host;
	amd->smi = smi;
	const char *calls = host->option(host, "calls");
	amd->all_calls = calls && strcmp(calls, "all") == 0;
	amd_sysfs_find_cards(&amd->cards);
	if (!amd->cards.count) {
		host->explain(host, "they have gone from /sys/class/drm");
		amd_close(amd);
		return PERFSNAP_FAILED; // The driver may be being reloaded.
	}
	size_t known = 0;
	for (size_t i = 0; i < amd->cards.count; i++) {
		const struct amd_card *card = &amd->cards.items[i];
		char model[96];
		amd_sysfs_model(card, model, sizeof(model));
		host->add_device(host, &(struct perfsnap_device){ card->address, "amd", model });
		amd->devices[i].folder = open(card->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
		amd->devices[i].in_library = smi ? rocm_smi_find(smi, card->address) : -1;
		known += amd->devices[i].in_library >= 0;
	}
	if (smi) {
		SCOPED(mem_release)
		char *text = mem_printf("%zu through %s, %zu straight from /sys", known,
					rocm_smi_path(smi), amd->cards.count - known);
		host->explain(host, text);
	}
	*state = amd;
	return PERFSNAP_OK;
}

static int32_t amd_open(struct perfsnap_host *host, void **state)
{
	if (!amd_detect()) {
		host->explain(host, "there are none in /sys/class/drm");
		return PERFSNAP_ABSENT; // When that changes, so does what is detected.
	}
	const char *library = host->option(host, "library");
	struct error err;
	struct rocm_smi *smi = rocm_smi_create(library ? library : "",
					       host->flags & PERFSNAP_HOST_RESTARTED, &err);
	if (smi)
		return open_with(host, smi, state);
	// Many hosts have only the driver, with ROCm in their containers.
	bool wrong_path = library && err.code == ENOENT;
	if (!wrong_path)
		error_prefix(&err, "straight from /sys");
	host->explain(host, err.text);
	return wrong_path ? PERFSNAP_ABSENT : PERFSNAP_FAILED;
}

static int32_t amd_open_fallback(struct perfsnap_host *host, void **state)
{
	return open_with(host, NULL, state);
}

// Asks both the library and the files, and decides which to ask in the rounds that follow.
static int32_t compare(struct amd *amd, uint32_t index, enum amd_probe probe, double answers[2])
{
	struct amd_device *device = &amd->devices[index];
	struct shortcut *shortcut = &device->shortcuts[probe];
	double direct[2] = { 0 };
	int32_t status =
		rocm_smi_read(amd->smi, device->in_library, device->folder, probe, answers);
	bool agreed = status == PERFSNAP_OK &&
		      amd_sysfs_trace(&amd->cards.items[index], probe, direct, &shortcut->route) ==
			      PERFSNAP_OK &&
		      direct[0] == answers[0] && direct[1] == answers[1];
	if (!agreed)
		shortcut->route.count = 0;
	shortcut->rounds = agreed ? TRUSTED_ROUNDS : DOUBTED_ROUNDS;
	return status;
}

static int32_t ask_library(struct amd *amd, uint32_t index, enum amd_probe probe, double answers[2])
{
	struct amd_device *device = &amd->devices[index];
	struct shortcut *shortcut = &device->shortcuts[probe];
	if (device->in_library < 0)
		return PERFSNAP_ABSENT;
	// The library is asked for the memory's size only once.
	if (!amd->all_calls && probe != AMD_MEMORY_TOTAL) {
		if (!shortcut->rounds)
			return compare(amd, index, probe, answers);
		shortcut->rounds--;
	}
	if (shortcut->route.count &&
	    amd_sysfs_follow(device->folder, &shortcut->route, probe, answers) == PERFSNAP_OK)
		return PERFSNAP_OK;
	answers[0] = answers[1] = 0;
	return rocm_smi_read(amd->smi, device->in_library, device->folder, probe, answers);
}

static int32_t report(struct amd *amd, uint32_t device, uint32_t probe, double answers[2])
{
	if (probe == AMD_BUSY && (answers[0] < 0 || answers[0] > 100))
		return PERFSNAP_FAILED;
	if (probe == AMD_THROTTLE) {
		if (answers[0] == UINT32_MAX)
			return PERFSNAP_ABSENT;
		answers[1] = answers[0] != 0;
	}
	for (size_t i = 0; i < ARRAY_SIZE(outputs); i++)
		if (outputs[i].probe == probe)
			amd->host->emit(amd->host, device, &gpu_metrics[outputs[i].metric],
					(const char *[]){ outputs[i].key, outputs[i].value, NULL },
					answers[outputs[i].answer] / outputs[i].per_unit);
	return PERFSNAP_OK;
}

static int32_t amd_read(void *state, uint32_t device, uint32_t probe)
{
	struct amd *amd = state;
	// Before version 7 the library gives only a process's sum over its GPUs.
	if (probe == AMD_PROCESSES)
		return amd_kfd_read(&amd->kfd, &amd->cards, amd->host);
	double answers[2] = { 0 };
	int32_t status = ask_library(amd, device, probe, answers);
	return status == PERFSNAP_OK ? report(amd, device, probe, answers) : status;
}

static int32_t amd_read_fallback(void *state, uint32_t device, uint32_t probe)
{
	struct amd *amd = state;
	if (probe == AMD_PROCESSES)
		return PERFSNAP_ABSENT;
	double answers[2] = { 0 };
	int32_t status = amd_sysfs_read(&amd->cards.items[device], probe, answers);
	return status == PERFSNAP_OK ? report(amd, device, probe, answers) : status;
}

static const struct perfsnap_source source = {
	.version = PERFSNAP_PLUGIN_VERSION,
	.probe_count = ARRAY_SIZE(probes),
	.probes = probes,
	.options = (const char *const[]){ "library", "calls", NULL },
	.open = amd_open,
	.read = amd_read,
	.close = amd_close,
	.open_fallback = amd_open_fallback,
	.read_fallback = amd_read_fallback,
};

static bool check_calls(const char *value, struct error *err)
{
	return strcmp(value, "few") == 0 || strcmp(value, "all") == 0 ||
	       error_set(err, EINVAL, "\"%.64s\" is not few or all", value);
}

const struct gpu_builtin gpu_amd = {
	.name = "AMD",
	.source = &source,
	.detect = amd_detect,
	.flags = { { "rocm-smi-library", "library", "PATH",
		     "the librocm_smi64.so to load, instead of searching for one" },
		   { "rocm-smi-calls", "calls", "few|all",
		     "all takes every reading through ROCm SMI; few, the default, reads the "
		     "driver's files while they agree with it",
		     .check = check_calls } },
};
