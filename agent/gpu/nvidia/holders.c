// The processes that hold an NVIDIA GPU: their memory and their use.
#include "agent/gpu/drm/descriptors.h"
#include "agent/gpu/nvidia/nvidia.h"
#include "base/clock.h"
#include "base/text.h"

// The driver samples processes between once and six times a second. Asked more often, it answers
// that it has no samples, which is also how it says that they are idle.
#define LEAST_GAP (950 * MILLISECOND)
#define MAX_SAMPLES 4096

static struct nvidia_holder *find_holder(const struct nvidia_gpu *gpu, size_t from, uint32_t pid)
{
	for (size_t i = from; i < gpu->holders.count; i++)
		if (gpu->holders.items[i].pid == pid)
			return &gpu->holders.items[i];
	return NULL;
}

// A process that both computes and draws is in two lists, each with the whole of its memory.
static int32_t list_holders(struct nvidia *nvidia, struct nvidia_gpu *gpu, struct nv_device *device)
{
	static struct nv_process found[NVIDIA_MAX_PROCESSES];
	size_t first = gpu->holders.count;
	int32_t outcome = PERFSNAP_ABSENT;
	for (int kind = 0; kind < NV_PROCESS_LISTS; kind++) {
		uint32_t count = ARRAY_SIZE(found);
		uint32_t status = NVML(&nvidia->nvml, list_processes[kind], device, &count, found);
		if (status == NV_INSUFFICIENT_SIZE)
			nvidia->host->warn(nvidia->host, "a GPU has too many processes to list");
		if (outcome != PERFSNAP_FAILED && nvml_outcome(status) != PERFSNAP_ABSENT)
			outcome = nvml_outcome(status);
		for (uint32_t i = 0; status == NV_SUCCESS && i < MIN(count, ARRAY_SIZE(found));
		     i++) {
			uint64_t bytes = found[i].bytes == NV_UNAVAILABLE ? 0 : found[i].bytes;
			struct nvidia_holder *known = find_holder(gpu, first, found[i].pid);
			if (known)
				known->bytes = MAX(known->bytes, bytes);
			else
				vec_push(&gpu->holders,
					 (struct nvidia_holder){ found[i].pid, bytes });
		}
	}
	return outcome;
}

static void note_device(void *found, int fd, const char *target)
{
	(void)fd;
	*(bool *)found |= text_starts_with(target, "/dev/nvidia");
}

// Some drivers give the host's pids to a caller in any namespace, where they mean other processes.
static bool is_our_pid(const struct nvidia *nvidia, uint32_t pid)
{
	bool found = !nvidia->own_pid_namespace;
	if (!found)
		descriptors_visit(pid, note_device, &found);
	return found;
}

// Drops the pids that are not ours, and adds up each process's memory in several MIG devices.
static void settle_holders(struct nvidia *nvidia, struct nvidia_gpu *gpu)
{
	size_t listed = gpu->holders.count;
	gpu->holders.count = 0;
	for (size_t i = 0; i < listed; i++) {
		struct nvidia_holder holder = gpu->holders.items[i];
		struct nvidia_holder *known = find_holder(gpu, 0, holder.pid);
		if (known)
			known->bytes += holder.bytes;
		else if (is_our_pid(nvidia, holder.pid))
			gpu->holders.items[gpu->holders.count++] = holder;
		else
			nvidia->host->warn(nvidia->host,
					   "some processes on a GPU cannot be named from this PID "
					   "namespace: run the agent in the host's");
	}
}

int32_t nvidia_read_holders(struct nvidia *nvidia, struct nvidia_gpu *gpu)
{
	gpu->holders.count = 0;
	int32_t outcome = gpu->parts.mig ? PERFSNAP_OK : list_holders(nvidia, gpu, gpu->handle);
	// The parent's own list would need a privilege that containers seldom have.
	for (uint32_t i = 0; i < gpu->parts.count; i++)
		if (list_holders(nvidia, gpu, gpu->parts.items[i].handle) == PERFSNAP_FAILED)
			outcome = PERFSNAP_FAILED;
	settle_holders(nvidia, gpu);
	vec_each(holder, &gpu->holders)
		nvidia->host->emit_process(nvidia->host, gpu->number, holder->pid,
					   &gpu_metrics[GPU_PROCESS_MEMORY], NULL,
					   (double)holder->bytes);
	return outcome;
}

// The driver lists only the busy, so a holder without a sample was idle.
static void emit_use(struct nvidia *nvidia, const struct nvidia_gpu *gpu, uint32_t pid,
		     const struct nv_process_sample *samples, uint32_t count)
{
	uint32_t sum = 0, taken = 0;
	for (uint32_t i = 0; i < count; i++) {
		if (samples[i].pid != pid)
			continue;
		if (samples[i].sm > 100)
			return;
		sum += samples[i].sm;
		taken++;
	}
	nvidia->host->emit_process(nvidia->host, gpu->number, pid,
				   &gpu_metrics[GPU_PROCESS_UTILIZATION], NULL,
				   taken ? (double)sum / taken : 0);
}

int32_t nvidia_read_holders_use(struct nvidia *nvidia, struct nvidia_gpu *gpu)
{
	static struct nv_process_sample samples[MAX_SAMPLES];
	int64_t now = clock_monotonic();
	if (gpu->parts.mig || !gpu->holders.count) {
		gpu->use_asked_at = 0;
		return PERFSNAP_OK;
	}
	if (gpu->use_asked_at && now - gpu->use_asked_at < LEAST_GAP)
		return PERFSNAP_OK;

	// The samples bear the time of day, which may have been set back.
	gpu->newest_sample = MIN(gpu->newest_sample, (uint64_t)(clock_wall() / MICROSECOND));
	uint32_t count = ARRAY_SIZE(samples);
	uint32_t status = NVML(&nvidia->nvml, DeviceGetProcessUtilization, gpu->handle, samples,
			       &count, gpu->newest_sample);
	// Having answered while there were no holders, it cannot now say that it is absent.
	if (status != NV_SUCCESS && status != NV_NOT_FOUND)
		return nvml_outcome(status) == PERFSNAP_FAILED ? PERFSNAP_FAILED : PERFSNAP_OK;
	count = status == NV_SUCCESS ? MIN(count, ARRAY_SIZE(samples)) : 0;
	for (uint32_t i = 0; i < count; i++)
		gpu->newest_sample = MAX(gpu->newest_sample, samples[i].microseconds);
	// The first answer reaches back as far as the driver remembers.
	if (gpu->use_asked_at)
		vec_each(holder, &gpu->holders)
			emit_use(nvidia, gpu, holder->pid, samples, count);
	gpu->use_asked_at = now;
	return PERFSNAP_OK;
}
