#include "agent/gpu/gpu.h"

#include <errno.h>

#include "agent/gpu/reader.h"
#include "agent/gpu/sources.h"
#include "base/clock.h"
#include "base/metrics.h"
#include "base/text.h"

// Readings can wait this many intervals for their snapshot, and at least a minute.
#define WAITING_INTERVALS 4

struct gpu_config {
	bool off;
	int64_t frequent_period, period, timeout;
	const char *libraries[GPU_SOURCE_COUNT];
	struct option_spec *options;
};

struct gpu {
	pthread_mutex_t lock;
	struct gpu_store store;
	struct gpu_reader *readers[GPU_SOURCE_COUNT];
	size_t reader_count;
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

struct gpu *gpu_create(const struct gpu_config *config, struct loop *loop, int64_t interval,
		       struct error *err)
{
	struct gpu *gpu = mem_zeroed(1, sizeof(*gpu));
	pthread_mutex_init(&gpu->lock, NULL);
	gpu->store = (struct gpu_store){ config->frequent_period, config->period,
					 MAX(WAITING_INTERVALS * interval, MINUTE) };
	for (int source = 0; source < GPU_SOURCE_COUNT && !config->off; source++) {
		struct gpu_reader_spec spec = {
			.ops = gpu_sources[source],
			.settings = { config->frequent_period, config->period },
			.timeout = config->timeout,
			.loop = loop,
			.store = &gpu->store,
			.lock = &gpu->lock,
		};
		const char *library = config->libraries[source] ? config->libraries[source] : "";
		if (strlen(library) >= sizeof(spec.settings.library)) {
			error_format(err, ENAMETOOLONG, "the %s GPU library's path is too long",
				     spec.ops->name);
			gpu_destroy(gpu);
			return NULL;
		}
		text_copy(spec.settings.library, sizeof(spec.settings.library), library);
		if (spec.ops->detect())
			gpu->readers[gpu->reader_count++] = gpu_reader_create(&spec);
		else
			log_write(*library ? LOG_LEVEL_INFO : LOG_LEVEL_DEBUG, "found no %s GPU",
				  spec.ops->name);
	}
	return gpu;
}

void gpu_destroy(struct gpu *gpu)
{
	if (!gpu)
		return;
	for (size_t i = 0; i < gpu->reader_count; i++)
		gpu_reader_destroy(gpu->readers[i]);
	gpu_store_deinit(&gpu->store);
	pthread_mutex_destroy(&gpu->lock);
	free(gpu);
}

void gpu_drain(struct gpu *gpu, int64_t end, int64_t wall_offset, struct profile *profile)
{
	pthread_mutex_lock(&gpu->lock);
	for (size_t i = 0; i < gpu->reader_count; i++) {
		gpu_reader_collect(gpu->readers[i]);
		if (gpu_reader_take_outage(gpu->readers[i], end))
			profile_add_notice(profile, "Some GPU readings are missing, because their "
						    "reader crashed, hung or was killed.");
	}
	gpu_store_drain(&gpu->store, end, wall_offset, profile);
	pthread_mutex_unlock(&gpu->lock);
}

void gpu_write_metrics(struct gpu *gpu, struct buf *out)
{
	if (!gpu->reader_count)
		return;
	uint64_t restarts = 0;
	pthread_mutex_lock(&gpu->lock);
	for (size_t i = 0; i < gpu->reader_count; i++) {
		gpu_reader_collect(gpu->readers[i]);
		restarts += gpu_reader_restarts(gpu->readers[i]);
	}
	gpu_store_write_metrics(&gpu->store, clock_monotonic(), out);
	pthread_mutex_unlock(&gpu->lock);
	metrics_counter(out, "perfsnap_gpu_restarts_total",
			"Times that a GPU reader crashed, hung or was killed.", (double)restarts);
}
