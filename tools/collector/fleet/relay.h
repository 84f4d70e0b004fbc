// How collectors that share a store work as one. Each keeps a board there: a small note with its
// running triggers, and with pointers to its larger notes, which are its roster of nodes and the
// parcels of answers that it took for others. Each reads all boards several times a second.
//
// Times in these notes count from their writing, so the collectors' clocks need not agree closely.
#pragma once

#include "tools/collector/fleet/state.h"

#define RELAY_VERSION 1 // Notes of another are passed over.
#define ROSTER_PERIOD (5 * SECOND)
#define ENDED_ORDERS 1024

// A trigger of another collector.
struct order {
	int64_t id, deadline;
	char *text, *name;
	struct map sessions;
};

// Answers for one collector, which are waiting to be written or have been.
struct parcel {
	int64_t to, number, made;
	struct buf answers;
};

typedef VEC(struct parcel) parcel_list;

struct relay {
	int64_t id;
	pthread_t thread;
	bool started;

	// The fleet's lock guards these.
	pthread_cond_t wake, boards_read;
	bool stopping, board_stale, roster_stale, wants_pauses, wants_boards;
	int64_t read_at; // When the last whole reading of the boards began.
	parcel_list outbox;
	size_t outbox_bytes;
	int64_t ended[ENDED_ORDERS]; // The latest, in a ring.
	size_t ended_count;

	// The thread's own.
	parcel_list sent; // Without their answers.
	int64_t last_written, last_number, roster_number, roster_at;
};

// For the relay's thread, without the lock.

bool relay_put(struct fleet *fleet, const char *topic, const char *key, const void *data,
	       size_t size, int64_t lifetime, struct error *err);

bool roster_write(struct fleet *fleet, struct error *err);
// `written` is the moment of the peer's board.
bool roster_read(struct fleet *fleet, struct peer *peer, int64_t written, struct error *err);

bool parcels_write(struct fleet *fleet, struct error *err);
bool parcel_read(struct fleet *fleet, const struct peer *peer, int64_t number, struct error *err);

bool board_write(struct fleet *fleet, struct error *err);
bool boards_read(struct fleet *fleet, struct error *err);
void peer_destroy(struct peer *peer);
