// The relay's thread, which does all the reading and writing of notes.
#include "tools/collector/fleet/relay.h"

#include "base/log.h"
#include "base/workers.h"

#define TURN (250 * MILLISECOND)
#define SHORTEST_TURN (50 * MILLISECOND) // However much is happening.
#define TURN_AFTER_FAILURE SECOND
#define PAUSES_PERIOD SECOND
#define ROSTER_REST_PER_NODE MILLISECOND // Every collector reads it, so a long one comes seldom.

bool relay_put(struct fleet *fleet, const char *topic, const char *key, const void *data,
	       size_t size, int64_t lifetime, struct error *err)
{
	struct relay *relay = fleet->relay;
	int64_t now = clock_wall();
	relay->last_written = MAX(now, relay->last_written + 1);
	struct store_note note = { topic, key, relay->last_written, now + lifetime, data, size };
	return store_put_note(fleet->store, &note, err);
}

static bool roster_is_due(struct fleet *fleet)
{
	FLEET_LOCKED(fleet);
	const struct relay *relay = fleet->relay;
	int64_t age = clock_monotonic() - relay->roster_at;
	int64_t rest = MAX((int64_t)fleet->nodes.count * ROSTER_REST_PER_NODE, TURN);
	return !relay->roster_at || relay->stopping || age >= ROSTER_PERIOD ||
	       (relay->roster_stale && age >= rest);
}

static bool pauses_are_due(struct fleet *fleet)
{
	FLEET_LOCKED(fleet);
	bool wanted = fleet->relay->wants_pauses;
	fleet->relay->wants_pauses = false;
	return wanted || clock_monotonic() - fleet->pauses_read >= PAUSES_PERIOD;
}

static bool tell(struct fleet *fleet, struct error *err)
{
	return parcels_write(fleet, err) && (!roster_is_due(fleet) || roster_write(fleet, err)) &&
	       board_write(fleet, err);
}

// A store that is full can still be read, so each part is tried.
static bool take_turn(struct fleet *fleet)
{
	struct error err;
	bool told = tell(fleet, &err), heard = boards_read(fleet, &err);
	bool ok = (!pauses_are_due(fleet) || pauses_refresh(fleet, &err)) && told && heard;
	if (!ok)
		log_every(MINUTE, LOG_LEVEL_WARNING, "cannot hear from other collectors: %s",
			  err.text);
	return ok;
}

// False when it is to stop.
static bool rest(struct fleet *fleet, bool ok)
{
	struct relay *relay = fleet->relay;
	FLEET_LOCKED(fleet);
	for (int64_t began = clock_monotonic(); !relay->stopping;) {
		bool pressed = relay->board_stale || relay->wants_pauses || relay->wants_boards ||
			       relay->outbox.count;
		int64_t end = began + (!ok ? TURN_AFTER_FAILURE : pressed ? SHORTEST_TURN : TURN);
		if (clock_monotonic() >= end)
			return true;
		struct timespec time = clock_to_timespec(end);
		pthread_cond_clockwait(&relay->wake, &fleet->lock, CLOCK_MONOTONIC, &time);
	}
	return false;
}

static void *keep_relaying(void *context)
{
	struct fleet *fleet = context;
	bool ok = true;
	while (rest(fleet, ok))
		ok = take_turn(fleet);
	if (ok) // Its agents have left it, and its triggers are over.
		tell(fleet, &(struct error){ 0 });
	return NULL;
}

bool relay_start(struct fleet *fleet, struct error *err)
{
	struct relay *relay = fleet->relay = mem_zeroed(1, sizeof(*relay));
	relay->id = fleet_random_id();
	pthread_cond_init(&relay->wake, NULL);
	pthread_cond_init(&relay->boards_read, NULL);
	// So that its first request already finds the whole fleet, unless the store is away.
	if (boards_read(fleet, err))
		pauses_refresh(fleet, err);
	return relay->started = thread_start(&relay->thread, "relay", keep_relaying, fleet, err);
}

void relay_destroy(struct fleet *fleet)
{
	struct relay *relay = fleet->relay;
	if (!relay)
		return;
	pthread_mutex_lock(&fleet->lock);
	relay->stopping = true;
	pthread_cond_signal(&relay->wake);
	pthread_mutex_unlock(&fleet->lock);
	if (relay->started)
		pthread_join(relay->thread, NULL);
	vec_each(peer, &fleet->peers)
		peer_destroy(*peer);
	vec_free(&fleet->peers);
	vec_each(parcel, &relay->outbox)
		buf_deinit(&parcel->answers);
	vec_free(&relay->outbox);
	vec_free(&relay->sent);
	pthread_cond_destroy(&relay->wake);
	pthread_cond_destroy(&relay->boards_read);
	free(relay);
	fleet->relay = NULL;
}

void relay_tell(struct fleet *fleet, enum relay_news news)
{
	struct relay *relay = fleet->relay;
	if (!relay)
		return;
	relay->board_stale |= news == RELAY_TRIGGERS;
	relay->roster_stale |= news == RELAY_NODES;
	relay->wants_pauses |= news == RELAY_DOUBT;
	pthread_cond_signal(&relay->wake);
}

void relay_note_ended(struct fleet *fleet, int64_t order)
{
	if (fleet->relay)
		fleet->relay->ended[fleet->relay->ended_count++ % ENDED_ORDERS] = order;
}
