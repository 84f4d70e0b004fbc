#include "agent/gpu/gpu.h"

#include <errno.h>

#include "agent/gpu/reader.h"
#include "agent/gpu/sources.h"
#include "base/clock.h"
#include "base/metrics.h"
#include "base/text.h"

// Readings can wait this many intervals for their snapshot, and at least a minute.
#define WAITING_INTERVALS 4
// The driver may be loaded after the agent starts, so GPUs are looked for at this many periods.
#define SEARCH_PERIODS 10

struct gpu_config {
	bool off;
	int64_t frequent_period, period, timeout;
	const char *libraries[GPU_SOURCE_COUNT];
	struct option_spec *options;
};

struct gpu {
	struct loop *loop;
	struct loop_timer search;
	uint64_t earlier_restarts; // Of readers that have been replaced.
	pthread_mutex_t lock; // Guards the store, and changes to a slot's reader.
	struct gpu_store store;
	struct slot {
		struct gpu_reader_spec spec;
		uint32_t devices;
		struct gpu_reader *reader; // NULL while there are no devices.
	} slots[GPU_SOURCE_COUNT];
};

struct gpu_config *gpu_config_create(void)
{
	struct gpu_config *config = mem_zeroed(1, sizeof(*config));
	config->frequent_period = 100 * MILLISECOND;
	config->period = SECOND;
	config->timeout = 10 * SECOND;
	const struct option_spec options[] = {
		{ "no-gpu", OPTION_SWITCH, &config->off, NULL, "read no GPU counters" },
		{ "gpu-utilization-interval", OPTION_DURATION, &config->frequent_period, "D",
		  "time between readings of a GPU's utilization", 10 * MILLISECOND, MINUTE },
		{ "gpu-interval", OPTION_DURATION, &config->period, "D",
		  "time between a GPU's other readings", 100 * MILLISECOND, HOUR },
		{ "gpu-timeout", OPTION_DURATION, &config->timeout, "D",
		  "how long a GPU library may take over one call", SECOND, HOUR },
		{ "rocm-smi-library", OPTION_TEXT, &config->libraries[GPU_SOURCE_AMD], "PATH",
		  "the librocm_smi64.so to load, instead of searching for one" },
		{ 0 },
	};
	config->options = mem_copy(options, sizeof(options));
	return config;
}

void gpu_config_destroy(struct gpu_config *config)
{
	if (config)
		free(config->options);
	free(config);
}

const struct option_spec *gpu_config_options(const struct gpu_config *config)
{
	return config->options;
}

// Returns the reader that was there.
static struct gpu_reader *swap_reader(struct gpu *gpu, struct slot *slot, struct gpu_reader *reader)
{
	pthread_mutex_lock(&gpu->lock);
	struct gpu_reader *old = slot->reader;
	slot->reader = reader;
	pthread_mutex_unlock(&gpu->lock);
	return old;
}

// A library lists its devices only when it starts, so any change takes a new reader.
static void search(void *context)
{
	struct gpu *gpu = context;
	for (int source = 0; source < GPU_SOURCE_COUNT; source++) {
		struct slot *slot = &gpu->slots[source];
		uint32_t devices = slot->spec.ops->detect();
		if (devices == slot->devices)
			continue;
		if (devices < slot->devices)
			log_warning("only %u of %u %s GPUs are left", devices, slot->devices,
				    slot->spec.ops->name);
		slot->devices = devices;
		if (slot->reader)
			gpu->earlier_restarts += gpu_reader_restarts(slot->reader);
		gpu_reader_destroy(swap_reader(gpu, slot, NULL));
		if (devices)
			swap_reader(gpu, slot, gpu_reader_create(&slot->spec));
	}
	loop_schedule(gpu->loop, &gpu->search,
		      clock_monotonic() + SEARCH_PERIODS * gpu->store.period);
}

struct gpu *gpu_create(const struct gpu_config *config, struct loop *loop, int64_t interval,
		       struct error *err)
{
	struct gpu *gpu = mem_zeroed(1, sizeof(*gpu));
	gpu->loop = loop;
	gpu->search = (struct loop_timer){ .fire = search, .context = gpu };
	pthread_mutex_init(&gpu->lock, NULL);
	gpu->store = (struct gpu_store){ config->frequent_period, config->period,
					 MAX(WAITING_INTERVALS * interval, MINUTE) };
	for (int source = 0; source < GPU_SOURCE_COUNT; source++) {
		struct gpu_reader_spec *spec = &gpu->slots[source].spec;
		*spec = (struct gpu_reader_spec){
			.ops = gpu_sources[source],
			.settings = { config->frequent_period, config->period },
			.timeout = config->timeout,
			.loop = loop,
			.store = &gpu->store,
			.lock = &gpu->lock,
		};
		const char *library = config->libraries[source] ? config->libraries[source] : "";
		if (strlen(library) >= sizeof(spec->settings.library)) {
			error_format(err, ENAMETOOLONG, "the %s GPU library's path is too long",
				     spec->ops->name);
			gpu_destroy(gpu);
			return NULL;
		}
		text_copy(spec->settings.library, sizeof(spec->settings.library), library);
		if (*library && !config->off && !spec->ops->detect())
			log_info("found no %s GPU", spec->ops->name);
	}
	if (!config->off)
		search(gpu);
	return gpu;
}

void gpu_destroy(struct gpu *gpu)
{
	if (!gpu)
		return;
	loop_cancel(gpu->loop, &gpu->search);
	for (int source = 0; source < GPU_SOURCE_COUNT; source++)
		gpu_reader_destroy(gpu->slots[source].reader);
	gpu_store_deinit(&gpu->store);
	pthread_mutex_destroy(&gpu->lock);
	free(gpu);
}

void gpu_drain(struct gpu *gpu, int64_t end, int64_t wall_offset, struct profile *profile)
{
	pthread_mutex_lock(&gpu->lock);
	for (int source = 0; source < GPU_SOURCE_COUNT; source++) {
		struct gpu_reader *reader = gpu->slots[source].reader;
		if (!reader)
			continue;
		gpu_reader_collect(reader);
		if (gpu_reader_take_outage(reader, end))
			profile_add_notice(profile, "Some GPU readings are missing, because their "
						    "reader crashed, hung or was killed.");
	}
	gpu_store_drain(&gpu->store, end, wall_offset, profile);
	pthread_mutex_unlock(&gpu->lock);
}

static void collect(struct gpu *gpu)
{
	for (int source = 0; source < GPU_SOURCE_COUNT; source++)
		if (gpu->slots[source].reader)
			gpu_reader_collect(gpu->slots[source].reader);
}

void gpu_peek(struct gpu *gpu, int64_t end, int64_t wall_offset, struct profile *profile)
{
	pthread_mutex_lock(&gpu->lock);
	collect(gpu);
	gpu_store_peek(&gpu->store, end, wall_offset, profile);
	pthread_mutex_unlock(&gpu->lock);
}

bool gpu_utilization(struct gpu *gpu, double *least, double *most)
{
	pthread_mutex_lock(&gpu->lock);
	collect(gpu);
	bool known = gpu_store_utilization(&gpu->store, clock_monotonic(), least, most);
	pthread_mutex_unlock(&gpu->lock);
	return known;
}

void gpu_write_metrics(struct gpu *gpu, struct buf *out)
{
	bool reading = false;
	uint64_t restarts = gpu->earlier_restarts;
	pthread_mutex_lock(&gpu->lock);
	for (int source = 0; source < GPU_SOURCE_COUNT; source++) {
		struct gpu_reader *reader = gpu->slots[source].reader;
		if (!reader)
			continue;
		reading = true;
		gpu_reader_collect(reader);
		restarts += gpu_reader_restarts(reader);
	}
	if (reading) {
		gpu_store_write_metrics(&gpu->store, clock_monotonic(), out);
		metrics_counter(out, "perfsnap_gpu_restarts_total",
				"Times that a GPU reader crashed, hung or was killed.",
				(double)restarts);
	}
	pthread_mutex_unlock(&gpu->lock);
}
