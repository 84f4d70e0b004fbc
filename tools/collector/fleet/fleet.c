// The fleet's life, and its thread, which keeps the time and finishes triggers.
#include "tools/collector/fleet/state.h"

#include "base/workers.h"

#define IDLE_TICK SECOND
#define BUSY_TICK (100 * MILLISECOND)
#define LAST_UPLOADS (20 * SECOND)

int64_t fleet_random_id(void)
{
	uint64_t value;
	random_bytes(&value, sizeof(value));
	return (int64_t)(value >> 11) + 1; // It fits a double, for any JSON parser.
}

static struct trigger *take_complete(struct fleet *fleet, int64_t now)
{
	for (size_t i = 0; i < fleet->triggers.count; i++) {
		struct trigger *trigger = fleet->triggers.items[i];
		if (trigger_is_complete(fleet, trigger, now)) {
			vec_remove(&fleet->triggers, i, 1);
			relay_note_ended(fleet, trigger->id);
			return trigger;
		}
	}
	return NULL;
}

static void *keep_time(void *context)
{
	struct fleet *fleet = context;
	FLEET_LOCKED(fleet);
	for (int64_t next_sweep = 0; fleet->running || fleet->triggers.count;) {
		int64_t now = clock_monotonic();
		if (now >= next_sweep) {
			pauses_forget_old(fleet, clock_wall());
			uploads_forget_old(fleet, clock_wall());
			polls_answer_due(fleet, now);
			nodes_forget_old(fleet, now);
			next_sweep = now + IDLE_TICK;
		}
		struct trigger *complete = take_complete(fleet, now);
		if (complete) {
			size_t bytes = complete->bytes;
			pthread_mutex_unlock(&fleet->lock);
			trigger_finish(fleet, complete);
			pthread_mutex_lock(&fleet->lock);
			fleet->trigger_bytes -= bytes;
			relay_tell(fleet, RELAY_TRIGGERS);
			continue;
		}
		struct timespec wake =
			clock_to_timespec(fleet->triggers.count ? now + BUSY_TICK : next_sweep);
		pthread_cond_timedwait(&fleet->changed, &fleet->lock, &wake);
	}
	return NULL;
}

static bool note_stored(void *context, struct profile *snapshot, struct error *err)
{
	(void)err;
	nodes_recall_snapshot(context, snapshot);
	return true;
}

// So that a trigger just after a restart names the nodes that are not back yet.
static void recall_nodes(struct fleet *fleet)
{
	int64_t now = clock_wall(), last = MIN(store_status(fleet->store).last, now);
	if (last > now - FLEET_MEMORY_OF_NODES)
		store_scan(fleet->store, last - LAST_UPLOADS, last, note_stored, fleet,
			   &(struct error){ 0 });
}

struct fleet *fleet_create(struct store *store, size_t memory, struct error *err)
{
	static const char *const keys[] = { "process", "pid", "thread", "tid", "cgroup", "span" };
	struct fleet *fleet = mem_zeroed(1, sizeof(*fleet));
	fleet->store = store;
	fleet->memory = memory;
	fleet->uploads = json_object();
	fleet->began = clock_monotonic();
	pthread_condattr_t monotonic;
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&fleet->changed, &monotonic);
	pthread_mutex_init(&fleet->lock, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		strtab_add(&fleet->process_keys, keys[i], strlen(keys[i]));
	bool shared = store_is_shared(store);
	if (!shared)
		recall_nodes(fleet);
	fleet->running = true;
	if ((shared ? relay_start(fleet, err) : pauses_refresh(fleet, err)) &&
	    thread_start(&fleet->thread, "fleet", keep_time, fleet, err))
		return fleet;
	fleet->running = false;
	fleet_destroy(fleet);
	return NULL;
}

void fleet_stop(struct fleet *fleet)
{
	pthread_mutex_lock(&fleet->lock);
	bool running = fleet->running;
	fleet->running = false;
	pthread_cond_signal(&fleet->changed);
	pthread_mutex_unlock(&fleet->lock);
	if (running)
		pthread_join(fleet->thread, NULL);
}

void fleet_destroy(struct fleet *fleet)
{
	if (!fleet)
		return;
	fleet_stop(fleet);
	relay_destroy(fleet);
	nodes_forget_old(fleet, INT64_MAX);
	pause_list_deinit(&fleet->pauses);
	json_decref(fleet->uploads);
	map_deinit(&fleet->nodes);
	map_deinit(&fleet->newest);
	map_deinit(&fleet->polls);
	strtab_deinit(&fleet->process_keys);
	vec_free(&fleet->triggers);
	pthread_cond_destroy(&fleet->changed);
	pthread_mutex_destroy(&fleet->lock);
	free(fleet);
}

struct fleet_status fleet_status(struct fleet *fleet)
{
	FLEET_LOCKED(fleet);
	int64_t now = clock_monotonic();
	struct fleet_status status = { .running = fleet->triggers.count,
				       .pauses = fleet->pauses.count,
				       .triggers = fleet->started,
				       .unanswered = fleet->unanswered };
	map_each(slot, &fleet->nodes) {
		const struct node *node = slot_pointer(slot);
		status.paused += node->paused && node_counts(fleet, node, now);
		if (node_is_connected(node, now))
			status.connected++;
		else
			status.absent += node_counts(fleet, node, now);
	}
	return status;
}
