#include "agent/gpu/rocm_smi.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>

#include "base/text.h"

enum { RSMI_SUCCESS = 0, RSMI_NOT_SUPPORTED = 2, RSMI_NOT_IMPLEMENTED = 9, RSMI_BAD_DATA = 15 };
enum { RSMI_VRAM = 0, RSMI_CURRENT = 0, RSMI_SHADER_CLOCK = 0, RSMI_MEMORY_CLOCK = 4 };

// The library's structs have grown from release to release, so each gets ample room.
union reply {
	struct {
		uint32_t count, current;
		uint64_t hertz[32];
	} clocks_5;
	struct {
		bool has_deep_sleep;
		uint32_t count, current;
		uint64_t hertz[33];
	} clocks_6;
	struct {
		uint64_t correctable, uncorrectable;
	} errors;
	struct {
		uint8_t before[AMD_THROTTLE_OFFSET];
		uint32_t throttle;
	} metrics;
	uint32_t u32;
	uint64_t u64;
	int64_t i64;
	uint8_t room[16 * KIB];
};

// Each is named as in the library, less its "rsmi_".
struct rocm_smi {
	void *handle;
	char *path;
	uint32_t device_count;
	// What cannot change while the driver is loaded is asked only once. 0 until then.
	struct constants {
		uint64_t memory_total, ecc_blocks;
	} * constants; // For each device.
	uint32_t (*init)(uint64_t flags);
	uint32_t (*shut_down)(void);
	uint32_t (*status_string)(uint32_t status, const char **text);
	uint32_t (*num_monitor_devices)(uint32_t *count);
	uint32_t (*dev_pci_id_get)(uint32_t device, uint64_t *id);
	uint32_t (*dev_busy_percent_get)(uint32_t device, uint32_t *percent);
	uint32_t (*dev_memory_usage_get)(uint32_t device, uint32_t type, uint64_t *bytes);
	uint32_t (*dev_memory_total_get)(uint32_t device, uint32_t type, uint64_t *bytes);
	uint32_t (*dev_power_ave_get)(uint32_t device, uint32_t sensor, uint64_t *microwatts);
	uint32_t (*dev_power_get)(uint32_t device, uint64_t *microwatts, uint32_t *kind);
	uint32_t (*dev_temp_metric_get)(uint32_t device, uint32_t sensor, uint32_t metric,
					int64_t *millidegrees);
	uint32_t (*dev_gpu_clk_freq_get)(uint32_t device, uint32_t type, void *clocks);
	uint32_t (*dev_ecc_enabled_get)(uint32_t device, uint64_t *blocks);
	uint32_t (*dev_ecc_count_get)(uint32_t device, uint64_t block, void *errors);
	uint32_t (*dev_gpu_metrics_info_get)(uint32_t device, void *metrics);
	// Never called. It came with the layout clocks_6, which the soname does not tell.
	void *dev_current_socket_power_get;
};

#define FIND(smi, name) ((smi)->name = dlsym((smi)->handle, "rsmi_" #name))
#define CALL(smi, name, ...) ((smi)->name ? (smi)->name(__VA_ARGS__) : RSMI_NOT_IMPLEMENTED)

static bool find_functions(struct rocm_smi *smi)
{
	FIND(smi, status_string);
	FIND(smi, dev_busy_percent_get);
	FIND(smi, dev_memory_usage_get);
	FIND(smi, dev_memory_total_get);
	FIND(smi, dev_power_ave_get);
	FIND(smi, dev_power_get);
	FIND(smi, dev_temp_metric_get);
	FIND(smi, dev_gpu_clk_freq_get);
	FIND(smi, dev_ecc_enabled_get);
	FIND(smi, dev_ecc_count_get);
	FIND(smi, dev_gpu_metrics_info_get);
	FIND(smi, dev_current_socket_power_get);
	return FIND(smi, init) && FIND(smi, shut_down) && FIND(smi, num_monitor_devices) &&
	       FIND(smi, dev_pci_id_get);
}

static bool load(struct rocm_smi *smi, const char *path, struct error *err)
{
	smi->handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	if (!smi->handle)
		return error_set(err, ENOENT, "%s", dlerror());
	if (!find_functions(smi))
		return error_set(err, ENOENT, "%s is not ROCm SMI", path);
	smi->path = mem_string(path);
	return true;
}

static bool search(struct rocm_smi *smi, struct error *err)
{
	// AMD's own installation goes first, as it is the one that matches the driver.
	static const char *const folders[] = { "/opt/rocm/lib/", "" };
	static const char *const versions[] = { ".7", ".6", ".5", ".1", "" };
	error_format(err, ENOENT, "ROCm SMI (librocm_smi64.so) is not installed");
	for (size_t folder = 0; folder < ARRAY_SIZE(folders); folder++) {
		for (size_t version = 0; version < ARRAY_SIZE(versions); version++) {
			char path[64];
			snprintf(path, sizeof(path), "%slibrocm_smi64.so%s", folders[folder],
				 versions[version]);
			struct error attempt;
			if (load(smi, path, &attempt))
				return true;
			if (*folders[folder] && access(path, F_OK) == 0)
				*err = attempt;
		}
	}
	return false;
}

// The library keeps a lock for each GPU in /dev/shm, which any user can write or hold. It guards
// nothing that reading needs, so this process takes a /dev/shm of its own if it may.
static bool make_locks_private(void)
{
	return unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0 &&
	       mount("tmpfs", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, "size=16m,mode=700") == 0;
}

static bool start(struct rocm_smi *smi, bool restarted, struct error *err)
{
	// rsmi_init() takes over a lock whose holder died, and never gives it back. That would shut
	// out rocm-smi and every other user of the library for as long as we run.
	if (!make_locks_private() && restarted)
		return error_set(err, EBUSY, "ROCm SMI's shared locks are unsafe after a crash");
	uint32_t status = smi->init(0);
	if (status == RSMI_SUCCESS)
		status = smi->num_monitor_devices(&smi->device_count);
	if (status == RSMI_SUCCESS) {
		smi->constants = mem_zeroed(smi->device_count, sizeof(*smi->constants));
		return true;
	}
	const char *text = "";
	(void)CALL(smi, status_string, status, &text);
	return error_set(err, EIO, "%s did not start (status %u, %s)", smi->path, status, text);
}

struct rocm_smi *rocm_smi_create(const char *path, bool restarted, struct error *err)
{
	struct rocm_smi *smi = mem_zeroed(1, sizeof(*smi));
	if ((*path ? load(smi, path, err) : search(smi, err)) && start(smi, restarted, err))
		return smi;
	free(smi->path);
	free(smi);
	return NULL;
}

void rocm_smi_destroy(struct rocm_smi *smi)
{
	if (!smi)
		return;
	smi->shut_down();
	free(smi->constants);
	free(smi->path);
	free(smi);
}

const char *rocm_smi_path(const struct rocm_smi *smi)
{
	return smi->path;
}

int rocm_smi_find(const struct rocm_smi *smi, const char *address)
{
	// The partitions of one GPU share its address, and the first speaks for the whole.
	for (uint32_t device = 0; device < smi->device_count; device++) {
		uint64_t id;
		if (smi->dev_pci_id_get(device, &id) != RSMI_SUCCESS)
			continue;
		char text[32];
		snprintf(text, sizeof(text), "%04x:%02x:%02x.%x", (unsigned)(id >> 32),
			 (unsigned)(id >> 8 & 0xff), (unsigned)(id >> 3 & 0x1f),
			 (unsigned)(id & 7));
		if (strcmp(text, address) == 0)
			return (int)device;
	}
	return -1;
}

static uint32_t read_clock(const struct rocm_smi *smi, uint32_t device, uint32_t type,
			   union reply *reply, double *hertz)
{
	uint32_t status = CALL(smi, dev_gpu_clk_freq_get, device, type, reply);
	if (status != RSMI_SUCCESS)
		return status;
	bool newer = smi->dev_current_socket_power_get;
	uint32_t count = newer ? reply->clocks_6.count : reply->clocks_5.count;
	uint32_t current = newer ? reply->clocks_6.current : reply->clocks_5.current;
	if (current >= count || count > ARRAY_SIZE(reply->clocks_5.hertz) + newer)
		return RSMI_BAD_DATA;
	*hertz = (double)(newer ? reply->clocks_6.hertz : reply->clocks_5.hertz)[current];
	return RSMI_SUCCESS;
}

static bool has_error_count(int folder, const struct amd_ecc_block *block)
{
	char path[32];
	snprintf(path, sizeof(path), "ras/%s_err_count", block->name);
	return faccessat(folder, path, F_OK, 0) == 0;
}

static uint32_t read_ecc(const struct rocm_smi *smi, uint32_t device, int folder,
			 union reply *reply, double answers[2])
{
	uint64_t *enabled = &smi->constants[device].ecc_blocks;
	uint32_t status = *enabled ? RSMI_SUCCESS : CALL(smi, dev_ecc_enabled_get, device, enabled);
	if (status != RSMI_SUCCESS)
		return status;
	uint32_t outcome = RSMI_NOT_SUPPORTED;
	for (size_t i = 0; i < ARRAY_SIZE(amd_ecc_blocks); i++) {
		if (!(*enabled & amd_ecc_blocks[i].bit))
			continue;
		status = CALL(smi, dev_ecc_count_get, device, amd_ecc_blocks[i].bit, reply);
		// Version 5.7 also says that of a count with a line that it does not know.
		if (status == RSMI_NOT_SUPPORTED && !has_error_count(folder, &amd_ecc_blocks[i]))
			continue;
		if (status != RSMI_SUCCESS)
			return status; // A partial sum would look like a counter's reset.
		answers[0] += (double)reply->errors.correctable;
		answers[1] += (double)reply->errors.uncorrectable;
		outcome = RSMI_SUCCESS;
	}
	return outcome;
}

static uint32_t read_memory_total(const struct rocm_smi *smi, uint32_t device, double *bytes)
{
	uint64_t *total = &smi->constants[device].memory_total;
	uint32_t status =
		*total ? RSMI_SUCCESS : CALL(smi, dev_memory_total_get, device, RSMI_VRAM, total);
	*bytes = (double)*total;
	return status;
}

static uint32_t read_power(const struct rocm_smi *smi, uint32_t device, uint64_t *microwatts)
{
	if (smi->dev_power_get)
		return smi->dev_power_get(device, microwatts, &(uint32_t){ 0 });
	return CALL(smi, dev_power_ave_get, device, 0, microwatts);
}

static uint32_t read_probe(const struct rocm_smi *smi, uint32_t device, int folder,
			   enum amd_probe probe, double answers[2])
{
	static union reply reply;
	memset(&reply, 0, sizeof(reply.clocks_6)); // All that is ever read of it.
	uint32_t status;
	switch (probe) {
	case AMD_BUSY:
		status = CALL(smi, dev_busy_percent_get, device, &reply.u32);
		answers[0] = reply.u32;
		return status;
	case AMD_MEMORY_USED:
		status = CALL(smi, dev_memory_usage_get, device, RSMI_VRAM, &reply.u64);
		answers[0] = (double)reply.u64;
		return status;
	case AMD_MEMORY_TOTAL:
		return read_memory_total(smi, device, answers);
	case AMD_POWER:
		status = read_power(smi, device, &reply.u64);
		answers[0] = (double)reply.u64;
		return status;
	case AMD_EDGE_TEMPERATURE:
	case AMD_JUNCTION_TEMPERATURE:
	case AMD_MEMORY_TEMPERATURE:
		status = CALL(smi, dev_temp_metric_get, device, probe - AMD_EDGE_TEMPERATURE,
			      RSMI_CURRENT, &reply.i64);
		answers[0] = (double)reply.i64;
		return status;
	case AMD_SHADER_CLOCK:
		return read_clock(smi, device, RSMI_SHADER_CLOCK, &reply, answers);
	case AMD_MEMORY_CLOCK:
		return read_clock(smi, device, RSMI_MEMORY_CLOCK, &reply, answers);
	case AMD_ECC:
		return read_ecc(smi, device, folder, &reply, answers);
	case AMD_THROTTLE:
		status = CALL(smi, dev_gpu_metrics_info_get, device, &reply);
		answers[0] = reply.metrics.throttle;
		return status;
	default:
		return RSMI_NOT_SUPPORTED;
	}
}

int32_t rocm_smi_read(const struct rocm_smi *smi, uint32_t device, int folder, enum amd_probe probe,
		      double answers[2])
{
	uint32_t status = read_probe(smi, device, folder, probe, answers);
	if (status == RSMI_NOT_SUPPORTED || status == RSMI_NOT_IMPLEMENTED)
		return PERFSNAP_ABSENT;
	return status == RSMI_SUCCESS ? PERFSNAP_OK : PERFSNAP_FAILED;
}
