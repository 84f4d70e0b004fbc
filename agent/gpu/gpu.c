#include "agent/gpu/gpu.h"

#include "agent/gpu/plugin.h"
#include "agent/gpu/reader.h"
#include "agent/gpu/report.h"
#include "base/clock.h"
#include "base/metrics.h"

// Readings can wait this many intervals for their snapshot, and at least a minute.
#define WAITING_INTERVALS 4
// The driver may be loaded after the agent starts, so GPUs are looked for at this many periods.
#define SEARCH_PERIODS 10
#define FLUSH_PERIOD SECOND

struct slot {
	struct gpu_reader_spec spec;
	struct gpu_account account;
	char *title;
	uint32_t devices; // As detected.
	struct gpu_reader *reader; // NULL while it has no reason to run.
};

struct gpu {
	struct loop *loop;
	struct workers *workers;
	struct loop_timer search, flush_due;
	struct job flush;
	uint64_t earlier_restarts; // Of readers that have been replaced.
	pthread_mutex_t lock; // Guards the store, and changes to a slot's reader.
	struct gpu_store store;
	VEC(struct slot) slots; // Never moved.
};

static void unlock(struct gpu **gpu)
{
	pthread_mutex_unlock(&(*gpu)->lock);
}

static struct gpu *lock_and_collect(struct gpu *gpu)
{
	pthread_mutex_lock(&gpu->lock);
	vec_each(slot, &gpu->slots)
		if (slot->reader)
			gpu_reader_collect(slot->reader);
	return gpu;
}

static void flush(void *context)
{
	SCOPED(unlock) struct gpu *gpu = lock_and_collect(context);
	gpu_store_retire(&gpu->store, clock_monotonic());
}

static void start_flush(void *context)
{
	struct gpu *gpu = context;
	workers_submit(gpu->workers, &gpu->flush);
	loop_schedule(gpu->loop, &gpu->flush_due, clock_next_beat(FLUSH_PERIOD));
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

static void end_reader(struct gpu *gpu, struct slot *slot)
{
	if (slot->reader)
		gpu->earlier_restarts += gpu_reader_restarts(slot->reader);
	gpu_reader_destroy(swap_reader(gpu, slot, NULL));
}

// A library lists its devices only when it starts, so any change takes a new reader.
static void search_for(struct gpu *gpu, struct slot *slot)
{
	const struct gpu_choice *choice = slot->spec.choice;
	uint32_t devices = choice->builtin ? choice->builtin->detect() : 0;
	if (devices == slot->devices && (slot->reader || !choice->asked_for))
		return;
	if (devices < slot->devices)
		log_warning("only %u of %u %s GPUs are left", devices, slot->devices, choice->name);
	slot->devices = devices;
	end_reader(gpu, slot);
	if (!devices && !choice->asked_for)
		return;
	swap_reader(gpu, slot, gpu_reader_create(&slot->spec));
	loop_schedule(gpu->loop, &gpu->flush_due, clock_next_beat(FLUSH_PERIOD));
}

static void search(void *context)
{
	struct gpu *gpu = context;
	vec_each(slot, &gpu->slots)
		search_for(gpu, slot);
	loop_schedule(gpu->loop, &gpu->search, clock_next_beat(SEARCH_PERIODS * gpu->store.period));
}

struct gpu *gpu_create(const struct gpu_config *config, struct loop *loop, struct workers *workers,
		       int64_t interval, struct gpu_censor censor, struct error *err)
{
	vec_each(choice, &config->choices) {
		if (!choice->builtin && !gpu_plugin_check(choice->settings.plugin, err)) {
			error_prefix(err, "cannot use the plug-in %s", choice->name);
			return NULL;
		}
	}
	struct gpu *gpu = mem_zeroed(1, sizeof(*gpu));
	*gpu = (struct gpu){ loop,
			     workers,
			     .search = { search, gpu },
			     .flush_due = { start_flush, gpu },
			     .flush = { .run = flush, .context = gpu },
			     .store = { config->frequent_period, config->period,
					MAX(WAITING_INTERVALS * interval, MINUTE), censor } };
	pthread_mutex_init(&gpu->lock, NULL);
	vec_reserve(&gpu->slots, config->choices.count);
	vec_each(choice, &config->choices) {
		uint32_t rank = gpu->slots.count++;
		struct slot *slot = &gpu->slots.items[rank];
		char *title = choice->builtin ? mem_printf("the %s GPU reader", choice->name)
					      : mem_printf("the plug-in %s", choice->name);
		*slot = (struct slot){ { choice, config->timeout, loop, &gpu->store, &slot->account,
					 &gpu->lock },
				       { title, rank },
				       title };
	}
	if (gpu->slots.count)
		search(gpu);
	return gpu;
}

void gpu_set_paused(struct gpu *gpu, bool paused)
{
	if (!paused) {
		if (gpu->slots.count)
			search(gpu);
		return;
	}
	loop_cancel(gpu->loop, &gpu->search);
	vec_each(slot, &gpu->slots) {
		end_reader(gpu, slot);
		slot->devices = 0;
	}
}

static void release(void *context)
{
	struct gpu *gpu = context;
	gpu_store_deinit(&gpu->store);
	vec_each(slot, &gpu->slots)
		free(slot->title);
	vec_free(&gpu->slots);
	pthread_mutex_destroy(&gpu->lock);
	free(gpu);
}

void gpu_destroy(struct gpu *gpu)
{
	if (!gpu)
		return;
	loop_cancel(gpu->loop, &gpu->search);
	loop_cancel(gpu->loop, &gpu->flush_due);
	vec_each(slot, &gpu->slots)
		gpu_reader_destroy(swap_reader(gpu, slot, NULL));
	// Behind the news that the last flush is done, which the loop may have yet to hear.
	loop_post(gpu->loop, release, gpu);
}

void gpu_drain(struct gpu *gpu, int64_t end, int64_t wall_offset, struct profile *profile)
{
	SCOPED(unlock) struct gpu *locked = lock_and_collect(gpu);
	vec_each(slot, &gpu->slots)
		if (slot->reader && gpu_reader_take_outage(slot->reader, end))
			profile_add_notice(profile, "Some GPU readings are missing, because their "
						    "reader crashed, hung or was killed.");
	gpu_report_drain(&locked->store, end, wall_offset, profile);
}

void gpu_peek(struct gpu *gpu, int64_t end, int64_t wall_offset, struct profile *profile)
{
	SCOPED(unlock) struct gpu *locked = lock_and_collect(gpu);
	gpu_report_peek(&locked->store, end, wall_offset, profile);
}

bool gpu_utilization(struct gpu *gpu, double *least, double *most)
{
	SCOPED(unlock) struct gpu *locked = lock_and_collect(gpu);
	return gpu_report_utilization(&locked->store, clock_monotonic(), least, most);
}

void gpu_holders(struct gpu *gpu, gpu_pid_list *out)
{
	SCOPED(unlock) struct gpu *locked = lock_and_collect(gpu);
	gpu_report_holders(&locked->store, clock_monotonic(), out);
}

void gpu_write_metrics(struct gpu *gpu, struct buf *out)
{
	SCOPED(unlock) struct gpu *locked = lock_and_collect(gpu);
	bool reading = false;
	uint64_t restarts = gpu->earlier_restarts;
	vec_each(slot, &gpu->slots) {
		reading = reading || slot->reader;
		restarts += slot->reader ? gpu_reader_restarts(slot->reader) : 0;
	}
	if (!reading)
		return;
	gpu_report_metrics(&locked->store, clock_monotonic(), out);
	metrics_counter(out, "perfsnap_gpu_restarts_total",
			"Times that a GPU reader crashed, hung or was killed.", (double)restarts);
}
