// Answers that came to this collector for another's trigger. They are passed on in parcels, since a
// whole fleet answers at once. Each is a head, and then its file or its refusal.
#include "tools/collector/fleet/relay.h"

#include <endian.h>
#include <errno.h>
#include <inttypes.h>

#include "base/cursor.h"

#define MAX_OUTBOX_BYTES (128 * MIB)
#define USUAL_PARCEL_BYTES (16 * MIB)
#define PARCEL_LIFETIME MINUTE
#define TIME_TO_POST (2 * SECOND) // For a collector to put a new order on its board.
#define TIME_TO_LEARN (2 * SECOND) // Of an order that is on no board that has been read.

// Little-endian.
struct head {
	uint64_t session, order, is_refusal, size;
};

static char *topic_of(int64_t collector, int64_t number)
{
	return mem_printf("answers/%" PRId64 "/%" PRId64, collector, number);
}

// *owner is 0 if it does not wait for this session. False if the order is unknown.
static bool find_owner(const struct fleet *fleet, int64_t session, int64_t id, int64_t *owner)
{
	*owner = 0;
	vec_each(peer, &fleet->peers) {
		vec_each(order, &(*peer)->orders) {
			if ((*order)->id != id)
				continue;
			if (map_get(&(*order)->sessions, (uint64_t)session) &&
			    clock_monotonic() < (*order)->deadline)
				*owner = (*peer)->id;
			return true;
		}
	}
	vec_each(trigger, &fleet->triggers)
		if ((*trigger)->id == id)
			return true;
	for (size_t i = 0; i < MIN(fleet->relay->ended_count, ENDED_ORDERS); i++)
		if (fleet->relay->ended[i] == id)
			return true;
	return false;
}

// An agent can be quicker than its order's way to the board, and than this collector's next look.
static bool await_owner(struct fleet *fleet, int64_t session, int64_t order, int64_t *owner,
			struct error *err)
{
	struct relay *relay = fleet->relay;
	int64_t posted = clock_monotonic() + TIME_TO_POST;
	struct timespec deadline = clock_to_timespec(posted + TIME_TO_LEARN);
	while (!find_owner(fleet, session, order, owner)) {
		if (relay->read_at >= posted) {
			relay_note_ended(fleet, order); // So that its other answers need not wait.
			break;
		}
		relay->wants_boards = true;
		pthread_cond_signal(&relay->wake);
		if (pthread_cond_clockwait(&relay->boards_read, &fleet->lock, CLOCK_MONOTONIC,
					   &deadline))
			return error_set(err, EAGAIN,
					 "this collector cannot hear from the others now");
	}
	return *owner || error_set(err, ENOENT, FLEET_NOT_AWAITED);
}

static struct parcel *open_parcel(struct relay *relay, int64_t to, size_t more)
{
	vec_each(parcel, &relay->outbox)
		if (parcel->to == to && parcel->answers.size + more <= USUAL_PARCEL_BYTES)
			return parcel;
	vec_push(&relay->outbox, (struct parcel){ to, .made = clock_monotonic() });
	return &relay->outbox.items[relay->outbox.count - 1];
}

bool relay_pass_answer(struct fleet *fleet, int64_t session, int64_t order, const struct buf *file,
		       const char *refusal, struct error *err)
{
	if (!refusal && file->size > STORE_MAX_NOTE - sizeof(struct head))
		refusal = "its snapshot is too large to pass between collectors";
	size_t size = refusal ? strlen(refusal) : file->size;
	struct relay *relay = fleet->relay;
	int64_t owner;
	FLEET_LOCKED(fleet);
	if (!await_owner(fleet, session, order, &owner, err))
		return false;
	struct head head = { htole64((uint64_t)session), htole64((uint64_t)order),
			     htole64(refusal != NULL), htole64(size) };
	if (relay->outbox_bytes + sizeof(head) + size > MAX_OUTBOX_BYTES)
		return error_set(err, EAGAIN, "too many answers are waiting to be passed on");
	struct parcel *parcel = open_parcel(relay, owner, sizeof(head) + size);
	buf_append(&parcel->answers, &head, sizeof(head));
	buf_append(&parcel->answers, refusal ? (const void *)refusal : file->data, size);
	relay->outbox_bytes += sizeof(head) + size;
	pthread_cond_signal(&relay->wake);
	return true;
}

static parcel_list take_outbox(struct fleet *fleet)
{
	FLEET_LOCKED(fleet);
	parcel_list parcels = fleet->relay->outbox;
	fleet->relay->outbox = (parcel_list){ 0 };
	return parcels;
}

// One that could not be written is tried again, for a while. Its trigger counts what never comes.
bool parcels_write(struct fleet *fleet, struct error *err)
{
	struct relay *relay = fleet->relay;
	int64_t now = clock_monotonic();
	while (relay->sent.count && now - relay->sent.items[0].made > PARCEL_LIFETIME)
		vec_remove(&relay->sent, 0, 1);
	parcel_list parcels = take_outbox(fleet);
	bool ok = true;
	vec_each(parcel, &parcels) {
		struct buf *answers = &parcel->answers;
		SCOPED(mem_release) char *topic = topic_of(relay->id, ++relay->last_number);
		ok = ok && relay_put(fleet, topic, "parcel", answers->data, answers->size,
				     FLEET_MEMORY_OF_NODES, err);
		if (ok)
			vec_push(&relay->sent,
				 (struct parcel){ parcel->to, relay->last_number, now });
		FLEET_LOCKED(fleet);
		relay->board_stale |= ok;
		if (!ok && now - parcel->made < PARCEL_LIFETIME) {
			vec_push(&relay->outbox, *parcel);
			continue;
		}
		relay->outbox_bytes -= answers->size;
		buf_deinit(answers);
	}
	vec_free(&parcels);
	return ok;
}

static bool unpack(void *context, const struct store_note *note, struct error *err)
{
	(void)err;
	for (struct cursor at = cursor_over(note->data, note->size); cursor_left(&at);) {
		struct head head;
		cursor_copy(&at, &head, sizeof(head));
		size_t size = le64toh(head.size);
		const uint8_t *data = cursor_take(&at, size, 1);
		if (at.overrun)
			break;
		SCOPED(mem_release)
		char *refusal = head.is_refusal ? mem_printf("%.*s", (int)MIN(size, KIB),
							     (const char *)data)
						: NULL;
		trigger_take_answer(context, (int64_t)le64toh(head.session),
				    (int64_t)le64toh(head.order), data, size, refusal);
	}
	return true;
}

bool parcel_read(struct fleet *fleet, const struct peer *peer, int64_t number, struct error *err)
{
	SCOPED(mem_release) char *topic = topic_of(peer->id, number);
	return store_list_notes(fleet->store, topic, clock_wall(), unpack, fleet, err);
}
