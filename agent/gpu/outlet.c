#include "agent/gpu/outlet.h"

#include <ctype.h>
#include <stdio.h>

#include "agent/gpu/ring.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "process/cgroups.h"

// A process can change its name or its cgroup, so they are read again after this many periods.
#define NAME_PERIODS 5
#define NAMES_AT_MOST (5 * SECOND)
#define MAX_NAME_BYTES (4 * MIB)
#define MAX_WARNINGS 16 // Different ones, in each WARNING_PERIOD.
#define WARNING_PERIOD HOUR

struct process {
	const char *name, *cgroup; // The name is NULL if there is no such process.
};

struct texts {
	char bytes[GPU_MAX_TEXT];
	size_t size;
};

static struct gpu_outlet *lock(struct perfsnap_host *host)
{
	struct gpu_outlet *outlet = (struct gpu_outlet *)host;
	pthread_mutex_lock(&outlet->lock);
	return outlet;
}

static void unlock(struct gpu_outlet **outlet)
{
	pthread_mutex_unlock(&(*outlet)->lock);
}

static const char *option(struct perfsnap_host *host, const char *key)
{
	const char *at = ((struct gpu_outlet *)host)->shared->settings.options;
	while (*at) {
		const char *value = at + strlen(at) + 1;
		if (strcmp(at, key) == 0)
			return value;
		at = value + strlen(value) + 1;
	}
	return NULL;
}

// Cuts it between characters.
static void copy_clean(char *out, size_t capacity, const char *text)
{
	SCOPED(buf_deinit) struct buf clean = { 0 };
	text_append_clean(&clean, text ? text : "", text ? strnlen(text, capacity) : 0);
	const char *all = buf_text(&clean);
	size_t size = MIN(clean.size, capacity - 1);
	while (size && (all[size] & 0xc0) == 0x80)
		size--;
	text_copy(out, size + 1, all);
}

static void warn_locked(struct gpu_outlet *outlet, const char *text)
{
	char message[512];
	copy_clean(message, sizeof(message), text);
	struct gpu_record record = { clock_monotonic(), .flags = GPU_WARNING,
				     .text_size = strlen(message) + 1 };
	if (record.time >= outlet->warnings_end) {
		map_deinit(&outlet->warnings);
		outlet->warnings_end = record.time + WARNING_PERIOD;
	}
	uint64_t key = hash_bytes(message, record.text_size);
	if (outlet->warnings.count < MAX_WARNINGS && !map_get(&outlet->warnings, key) &&
	    gpu_ring_write(outlet->shared, &record, message))
		map_put(&outlet->warnings, key, 1);
}

static void warn(struct perfsnap_host *host, const char *text)
{
	SCOPED(unlock) struct gpu_outlet *outlet = lock(host);
	warn_locked(outlet, text);
}

static void explain(struct perfsnap_host *host, const char *text)
{
	SCOPED(unlock) struct gpu_outlet *outlet = lock(host);
	copy_clean(outlet->shared->explanation, sizeof(outlet->shared->explanation), text);
}

// Vendors write "00000000:C1:00.0" for the kernel's "0000:c1:00.0".
static void tidy_address(char *address)
{
	size_t domain = strcspn(address, ":");
	if (address[strspn(address, "0123456789abcdefABCDEF:.")] || !address[domain])
		return;
	size_t zeros = domain > 4 ? MIN(strspn(address, "0"), domain - 4) : 0;
	memmove(address, address + zeros, strlen(address + zeros) + 1);
	for (; *address; address++)
		*address = (char)tolower(*address);
}

static uint32_t add_device(struct perfsnap_host *host, const struct perfsnap_device *given)
{
	SCOPED(unlock) struct gpu_outlet *outlet = lock(host);
	struct gpu_shared *shared = outlet->shared;
	struct gpu_device device = { 0 };
	if (!given->pci || !*given->pci || strlen(given->pci) >= sizeof(device.pci)) {
		warn_locked(outlet, "a device needs an address of 1 to 47 bytes");
		return PERFSNAP_MAX_DEVICES;
	}
	copy_clean(device.pci, sizeof(device.pci), given->pci);
	copy_clean(device.vendor, sizeof(device.vendor), given->vendor);
	copy_clean(device.model, sizeof(device.model), given->model);
	tidy_address(device.pci);
	uint32_t at = 0, count = MIN(shared->device_count, PERFSNAP_MAX_DEVICES);
	while (at < count && strcmp(shared->devices[at].pci, device.pci) != 0)
		at++;
	if (at == count && at < PERFSNAP_MAX_DEVICES) {
		shared->devices[at] = device;
		shared->device_count = at + 1;
	}
	return at;
}

static const char *keep_clean(struct arena *arena, const char *text, size_t size)
{
	SCOPED(buf_deinit) struct buf clean = { 0 };
	text_append_clean(&clean, text, size);
	// A part of a path would be another cgroup's.
	return clean.size < PATH_MAX ? arena_copy(arena, buf_text(&clean), clean.size) : "";
}

// Here and not in the agent, because the process was there a moment ago, and may soon be gone.
static const struct process *find_process(struct gpu_outlet *outlet, uint32_t pid)
{
	struct arena *arena = &outlet->process_texts;
	int64_t now = clock_monotonic();
	if (now >= outlet->processes_end || arena->bytes > MAX_NAME_BYTES) {
		map_deinit(&outlet->processes);
		arena_deinit(arena);
		outlet->processes_end =
			now + MIN(NAME_PERIODS * outlet->host.period_ns, NAMES_AT_MOST);
	}
	struct process *process = map_get_pointer(&outlet->processes, pid);
	if (process)
		return process;
	process = arena_alloc(arena, sizeof(*process));
	*process = (struct process){ NULL, "" };
	map_put_pointer(&outlet->processes, pid, process);

	char path[32];
	snprintf(path, sizeof(path), "/proc/%u/comm", pid);
	SCOPED(mem_release) char *cgroup = cgroups_of_process((int32_t)pid);
	SCOPED(buf_deinit) struct buf name = { 0 };
	if (file_read(AT_FDCWD, path, 128, &name, &(struct error){ 0 }) && name.size)
		process->name = keep_clean(arena, buf_text(&name), name.size - 1);
	if (cgroup)
		process->cgroup = keep_clean(arena, cgroup, strlen(cgroup));
	return process;
}

// The callers' limits add up to less than the room.
static bool add_text(struct texts *texts, const char *text, size_t limit)
{
	size_t length = text ? strnlen(text, limit + 1) : 0;
	if (!text || length > limit)
		return false;
	memcpy(texts->bytes + texts->size, text, length + 1);
	texts->size += length + 1;
	return true;
}

static bool add_labels(struct texts *texts, const char *const *labels)
{
	size_t left = GPU_MAX_LABEL_BYTES;
	for (size_t i = 0; labels && (labels[i] || i % 2); i++) {
		if (i / 2 == GPU_MAX_LABELS || !add_text(texts, labels[i], left))
			return false;
		left -= strlen(labels[i]);
	}
	return true;
}

static bool describe(struct texts *texts, const struct perfsnap_metric *metric,
		     const struct process *process, const char *const *labels)
{
	texts->size = 0;
	if (!add_text(texts, metric->name, GPU_MAX_NAME) ||
	    !add_text(texts, metric->unit, GPU_MAX_UNIT))
		return false;
	if (!add_text(texts, metric->help, GPU_MAX_HELP)) {
		char help[GPU_MAX_HELP + 1];
		copy_clean(help, sizeof(help), metric->help);
		add_text(texts, help, GPU_MAX_HELP);
	}
	return add_text(texts, process->name, 384) && add_text(texts, process->cgroup, PATH_MAX) &&
	       add_labels(texts, labels);
}

static void write_reading(struct gpu_outlet *outlet, struct gpu_record record,
			  const struct process *process, const struct perfsnap_metric *metric,
			  const char *const *labels)
{
	struct texts texts;
	if (!describe(&texts, metric, process, labels)) {
		SCOPED(mem_release)
		char *why =
			mem_printf("the name, unit or labels of \"%.80s\" are missing or too long",
				   metric->name ? metric->name : "");
		warn_locked(outlet, why);
		outlet->shared->counts.dropped++;
		return;
	}
	// Stamped after the driver has answered, so that a slow answer cannot miss its snapshot.
	record.time = clock_monotonic();
	record.flags = (metric->flags & PERFSNAP_METRIC_CUMULATIVE ? GPU_CUMULATIVE : 0) |
		       (outlet->frequent ? GPU_FREQUENT : 0);
	record.text_size = texts.size;
	if (!gpu_ring_write(outlet->shared, &record, texts.bytes))
		outlet->shared->counts.dropped++;
}

static void emit(struct perfsnap_host *host, uint32_t device, const struct perfsnap_metric *metric,
		 const char *const *labels, double value)
{
	SCOPED(unlock) struct gpu_outlet *outlet = lock(host);
	write_reading(outlet, (struct gpu_record){ .value = value, device },
		      &(struct process){ "", "" }, metric, labels);
}

static void emit_process(struct perfsnap_host *host, uint32_t device, uint32_t pid,
			 const struct perfsnap_metric *metric, const char *const *labels,
			 double value)
{
	SCOPED(unlock) struct gpu_outlet *outlet = lock(host);
	const struct process *process = find_process(outlet, pid);
	if (process->name) // Drivers go on listing a process for a while after it has ended.
		write_reading(outlet, (struct gpu_record){ .value = value, device, pid }, process,
			      metric, labels);
}

void gpu_outlet_init(struct gpu_outlet *outlet, struct gpu_shared *shared)
{
	*outlet = (struct gpu_outlet){
		.host = { .version = PERFSNAP_PLUGIN_VERSION,
			  .flags = shared->cautions.restarted ? PERFSNAP_HOST_RESTARTED : 0,
			  .frequent_period_ns = shared->settings.frequent_period,
			  .period_ns = shared->settings.period,
			  .option = option,
			  .add_device = add_device,
			  .emit = emit,
			  .emit_process = emit_process,
			  .explain = explain,
			  .warn = warn },
		.shared = shared,
	};
	pthread_mutex_init(&outlet->lock, NULL);
}

void gpu_outlet_deinit(struct gpu_outlet *outlet)
{
	map_deinit(&outlet->processes);
	map_deinit(&outlet->warnings);
	arena_deinit(&outlet->process_texts);
	pthread_mutex_destroy(&outlet->lock);
}
