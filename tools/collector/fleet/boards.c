// This collector's board, and what it learns from those of the others.
#include "tools/collector/fleet/relay.h"

#include <inttypes.h>

#include "base/units.h"
#include "tools/collector/json.h"

#define TOPIC "collectors"
#define MAX_PEERS 256

// Needs the lock.
static void write_trigger(const struct trigger *trigger, int64_t now, struct buf *out)
{
	json_next(out);
	buf_puts(out, "{");
	json_whole(out, "id", trigger->id);
	json_whole(out, "left", trigger->deadline - now);
	json_text(out, "name", trigger->name);
	json_text(out, "order", trigger->order);
	buf_puts(out, ",\"sessions\":[");
	map_each(slot, &trigger->waiting) {
		json_next(out);
		buf_printf(out, "%" PRId64, (int64_t)slot->key);
	}
	buf_puts(out, "]}");
}

// It writes nothing if the stored one is up to date.
static void compose(struct fleet *fleet, struct buf *out)
{
	struct relay *relay = fleet->relay;
	FLEET_LOCKED(fleet);
	if (!relay->board_stale)
		return;
	relay->board_stale = false;
	buf_puts(out, "{");
	json_whole(out, "version", RELAY_VERSION);
	json_whole(out, "roster", relay->roster_number);
	buf_puts(out, ",\"orders\":[");
	vec_each(trigger, &fleet->triggers)
		write_trigger(*trigger, clock_monotonic(), out);
	buf_puts(out, "],\"parcels\":[");
	vec_each(parcel, &relay->sent) {
		json_next(out);
		buf_printf(out, "{\"to\":%" PRId64 ",\"number\":%" PRId64 "}", parcel->to,
			   parcel->number);
	}
	buf_puts(out, "]}");
}

bool board_write(struct fleet *fleet, struct error *err)
{
	SCOPED(buf_deinit) struct buf board = { 0 };
	SCOPED(mem_release) char *key = mem_printf("%" PRId64, fleet->relay->id);
	compose(fleet, &board);
	if (!board.size ||
	    relay_put(fleet, TOPIC, key, board.data, board.size, FLEET_MEMORY_OF_NODES, err))
		return true;
	FLEET_LOCKED(fleet);
	fleet->relay->board_stale = true;
	return false;
}

static void order_list_deinit(order_list *orders)
{
	vec_each(order, orders) {
		free((*order)->text);
		free((*order)->name);
		map_deinit(&(*order)->sessions);
		free(*order);
	}
	vec_free(orders);
}

void peer_destroy(struct peer *peer)
{
	order_list_deinit(&peer->orders);
	json_decref(peer->uploads);
	free(peer);
}

static void take_orders(struct fleet *fleet, struct peer *peer, const json_t *list, int64_t written)
{
	SCOPED(order_list_deinit) order_list orders = { 0 };
	SCOPED(map_deinit) struct map running = { 0 };
	for (size_t i = 0; i < MIN(json_array_size(list), FLEET_MAX_TRIGGERS); i++) {
		const json_t *item = json_array_get(list, i),
			     *sessions = json_object_get(item, "sessions");
		struct order *order = mem_zeroed(1, sizeof(*order));
		*order = (struct order){ member_number(item, "id"),
					 written + member_span(item, "left"),
					 mem_string(member_text(item, "order")),
					 mem_string(member_text(item, "name")) };
		for (size_t at = 0; at < json_array_size(sessions); at++)
			map_put(&order->sessions,
				(uint64_t)json_integer_value(json_array_get(sessions, at)), 1);
		map_put(&running, (uint64_t)order->id, 1);
		vec_push(&orders, order);
	}
	FLEET_LOCKED(fleet);
	order_list old = peer->orders;
	peer->orders = orders;
	orders = old;
	vec_each(order, &old)
		if (!map_get(&running, (uint64_t)(*order)->id))
			relay_note_ended(fleet, (*order)->id);
	if (peer->orders.count)
		polls_answer_due(fleet, clock_monotonic());
}

static bool take_parcels(struct fleet *fleet, struct peer *peer, const json_t *list,
			 struct error *err)
{
	for (size_t i = 0; i < json_array_size(list); i++) {
		const json_t *item = json_array_get(list, i);
		int64_t number = member_number(item, "number");
		if (member_number(item, "to") != fleet->relay->id || number <= peer->last_parcel)
			continue;
		if (!parcel_read(fleet, peer, number, err))
			return false;
		peer->last_parcel = number;
	}
	return true;
}

// NULL if there are too many. Only the relay's thread changes the list.
static struct peer *find_peer(struct fleet *fleet, int64_t id)
{
	vec_each(peer, &fleet->peers)
		if ((*peer)->id == id)
			return *peer;
	if (fleet->peers.count == MAX_PEERS)
		return NULL;
	struct peer *peer = mem_zeroed(1, sizeof(*peer));
	peer->id = id;
	FLEET_LOCKED(fleet);
	vec_push(&fleet->peers, peer);
	return peer;
}

struct reading {
	struct fleet *fleet;
	int64_t began;
	bool follows; // The last reading was a moment ago, so what has changed is fresh.
};

static bool take_board(void *context, const struct store_note *note, struct error *err)
{
	const struct reading *reading = context;
	struct fleet *fleet = reading->fleet;
	int64_t id;
	if (!units_parse_integer(note->key, &id, err) || id == fleet->relay->id)
		return true;
	struct peer *peer = find_peer(fleet, id);
	if (!peer)
		return true;
	peer->listed = reading->began;
	if (note->written == peer->written)
		return true;
	json_auto_t *board = json_loadb(note->data, note->size, 0, NULL);
	if (member_number(board, "version") == RELAY_VERSION) {
		int64_t age = reading->follows ? 0 : clock_wall() - note->written;
		int64_t written = reading->began - MIN(MAX(age, 0), DAY);
		take_orders(fleet, peer, json_object_get(board, "orders"), written);
		if (!take_parcels(fleet, peer, json_object_get(board, "parcels"), err) ||
		    (member_number(board, "roster") != peer->roster &&
		     !roster_read(fleet, peer, written, err)))
			return false;
		peer->roster = member_number(board, "roster");
	}
	peer->written = note->written;
	return true;
}

static struct reading begin_reading(struct fleet *fleet)
{
	FLEET_LOCKED(fleet);
	struct relay *relay = fleet->relay;
	int64_t now = clock_monotonic();
	relay->wants_boards = false;
	return (struct reading){ fleet, now,
				 relay->read_at && now - relay->read_at < ROSTER_PERIOD };
}

bool boards_read(struct fleet *fleet, struct error *err)
{
	struct reading reading = begin_reading(fleet);
	if (!store_list_notes(fleet->store, TOPIC, clock_wall(), take_board, &reading, err))
		return false;
	FLEET_LOCKED(fleet);
	for (size_t i = fleet->peers.count; i--;) {
		if (fleet->peers.items[i]->listed != reading.began) {
			peer_destroy(fleet->peers.items[i]);
			vec_remove(&fleet->peers, i, 1);
		}
	}
	fleet->relay->read_at = reading.began;
	pthread_cond_broadcast(&fleet->relay->boards_read);
	return true;
}

size_t relay_write_orders(const struct fleet *fleet, const struct node *node, struct buf *out)
{
	size_t count = 0;
	vec_each(peer, &fleet->peers) {
		vec_each(at, &(*peer)->orders) {
			const struct order *order = *at;
			if (!map_get(&order->sessions, (uint64_t)node->session) ||
			    map_get(&node->taken, (uint64_t)order->id) ||
			    clock_monotonic() >= order->deadline)
				continue;
			count++;
			if (out) {
				json_next(out);
				buf_puts(out, order->text);
			}
		}
	}
	return count;
}

bool fleet_is_taking(struct fleet *fleet, const char *name)
{
	FLEET_LOCKED(fleet);
	vec_each(peer, &fleet->peers)
		vec_each(order, &(*peer)->orders)
			if (strcmp((*order)->name, name) == 0 &&
			    clock_monotonic() < (*order)->deadline)
				return true;
	return false;
}
