// What the parts of the fleet share. One lock guards it all, but for each trigger's merge.
#pragma once

#include <jansson.h>
#include <pthread.h>

#include "profile/view.h"
#include "tools/collector/fleet.h"
#include "tools/collector/fleet/remarks.h"

#define FLEET_MEMORY_OF_NODES (10 * MINUTE) // How long one that is gone still counts.
#define FLEET_MAX_HOST 255
#define FLEET_TOO_COSTLY "selector: a regular expression takes too many steps; simplify it"
#define FLEET_NOT_AWAITED "this answer is not awaited"
#define NODE_VERSION_BYTES 64
#define PAUSE_ID_BYTES 17
#define PAUSE_STAMP_BYTES 64

struct pause {
	char id[PAUSE_ID_BYTES];
	char *select, *reason;
	struct selector *selector;
	int64_t since, until; // Wall clock. INT64_MAX is never.
};

typedef VEC(struct pause) pause_list;

// One run of one agent, or a host that is known only by its uploads.
struct node {
	int64_t session;
	json_t *labels, *addresses;
	const char *host; // In labels.
	size_t bytes;
	int64_t seen; // Monotonic, as are all times here that do not say otherwise.
	bool here; // This collector has the latest word of it.

	// From its latest poll, whichever collector that came to.
	int64_t polled; // 0 for never.
	int64_t number; // It counts its polls.
	char version[NODE_VERSION_BYTES];
	struct map taken; // The ids of orders.
	bool paused;

	bool can_pause; // It sent a stamp here, if only an empty one.
	char stamp[PAUSE_STAMP_BYTES]; // Of the pause that it was last told of.
	const struct pause *pause; // For pause_of().
	uint64_t pause_edition;

	const struct server_request *poll; // The one that is held, or NULL.
	struct server_reply *poll_reply;
	int64_t due; // When that gets an empty answer. Without one, when the next is overdue.

	VEC(struct trigger *) offered; // Orders that it has not confirmed.
	unsigned awaited; // By how many triggers.
};

struct trigger {
	int64_t id, began, deadline;
	char *order; // As JSON.
	char *name, *reason;
	const struct server_request *request; // Or NULL.
	struct server_reply *reply;

	struct map waiting; // Sessions, to their nodes.
	unsigned merging; // Answers that are being read.
	size_t answered, unanswered, bytes;
	struct remarks problems;

	pthread_mutex_t merge_lock; // Guards the next two.
	struct merge *merge;
	struct remarks notices;
};

typedef VEC(struct order *) order_list;

// Another collector that shares the store, or did lately.
struct peer {
	int64_t id;
	order_list orders;
	json_t *uploads; // Its records, or NULL.
	int64_t written, roster, last_parcel, listed; // The relay's own: how far it has read.
};

struct fleet {
	struct store *store;
	size_t memory;
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t changed; // A trigger has begun or may be complete, or the fleet is stopping.
	bool running;
	int64_t began;

	struct map nodes; // By session.
	struct map newest; // The hash of a host's name, to its node that polled last.
	struct map polls; // Held requests, to their nodes.
	size_t node_bytes;
	struct strtab process_keys;
	json_t *uploads; // Hosts, to the records of uploads.c.
	size_t upload_bytes;

	pause_list pauses; // Oldest first.
	uint64_t pause_edition; // It changes with them.
	int64_t pauses_read; // When the last reading of them began, or 0.

	struct relay *relay; // NULL unless the store is shared.
	VEC(struct peer *) peers;

	VEC(struct trigger *) triggers;
	size_t trigger_bytes;
	uint64_t started, unanswered;
};

static inline void fleet_unlock(struct fleet **fleet)
{
	pthread_mutex_unlock(&(*fleet)->lock);
}

// Holds the lock to the end of the scope.
#define FLEET_LOCKED(fleet)                             \
	SCOPED(fleet_unlock)                            \
	__attribute__((unused)) struct fleet *locked_ = \
		(pthread_mutex_lock(&(fleet)->lock), (fleet))

static inline void *slot_pointer(const struct map_slot *slot)
{
	return (void *)(uintptr_t)slot->value;
}

// These give 0 or "" for what is absent, and accept NULL.
static inline int64_t member_number(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

// A duration that is safe to add to a time.
static inline int64_t member_span(const json_t *object, const char *key)
{
	int64_t span = member_number(object, key);
	return MIN(MAX(span, -DAY), DAY);
}

static inline const char *member_text(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));
	return text ? text : "";
}

// These are called without the lock.

int64_t fleet_random_id(void); // Positive.
// Both accept NULL, for a parameter that is absent.
bool fleet_read_duration(const char *name, const char *text, int64_t most, int64_t *value,
			 struct error *err);
bool fleet_check_text(const char *name, const char *text, size_t most, struct error *err);

// As fleet_note_snapshot(), for one that was stored before this collector started.
void nodes_recall_snapshot(struct fleet *fleet, const struct profile *snapshot);

// False if no trigger of this collector awaits it.
bool trigger_take_answer(struct fleet *fleet, int64_t session, int64_t order, const void *file,
			 size_t size, const char *refusal);
// Keeps and sends the result of a complete trigger that is off the list, and frees it.
void trigger_finish(struct fleet *fleet, struct trigger *trigger);

bool pauses_refresh(struct fleet *fleet, struct error *err); // From the store.

bool relay_start(struct fleet *fleet, struct error *err);
void relay_destroy(struct fleet *fleet); // Also after a failure, or without a relay.
// As fleet_answer(), for the trigger of another collector.
bool relay_pass_answer(struct fleet *fleet, int64_t session, int64_t order, const struct buf *file,
		       const char *refusal, struct error *err);

// These touch nothing of the fleet.

bool node_check_identity(json_t *labels, json_t *addresses, struct error *err);
enum selector_verdict node_labels_test(json_t *labels, const struct selector *selector);
void pause_list_deinit(pause_list *pauses);

struct uploads {
	const json_t *latest; // The record with the latest upload, or NULL.
	json_t *quality; // The caller owns it.
};

json_t *uploads_assess(const struct profile *snapshot); // Its quality, which the caller owns.
// `sources` is a list of collectors' records. `now` is the wall clock, here and below.
struct uploads uploads_add_up(const json_t *sources, const char *host, int64_t now);
void uploads_write_quality(json_t *quality, struct buf *out);

// The rest need the lock.

// `quality` may be NULL.
void uploads_note(struct fleet *fleet, const char *host, const struct profile *snapshot,
		  json_t *quality, int64_t now);
void uploads_forget_old(struct fleet *fleet, int64_t now);
void pauses_forget_old(struct fleet *fleet, int64_t now);
// Of those that match, the one that ends last; or NULL.
const struct pause *pause_of(const struct fleet *fleet, struct node *node);

// Takes the labels and addresses. NULL if no more nodes fit.
struct node *node_add(struct fleet *fleet, int64_t session, json_t *labels, json_t *addresses);
struct node *node_of_host(const struct fleet *fleet, const char *host); // The newest, or NULL.
void node_make_newest(struct fleet *fleet, struct node *node);
bool node_is_connected(const struct node *node, int64_t now);
// False for one that has been gone for long, or whose host has connected anew.
bool node_counts(const struct fleet *fleet, const struct node *node, int64_t now);
bool nodes_have_label(const struct fleet *fleet, const char *key);
void nodes_note_process_key(struct fleet *fleet, const char *key);
enum fleet_label nodes_label_kind(const struct fleet *fleet, const char *key);
void nodes_forget_old(struct fleet *fleet, int64_t now);

void poll_offer(struct fleet *fleet, struct node *node, struct trigger *trigger);
void poll_withdraw(struct node *node, int64_t order);
void poll_confirm(struct node *node, const json_t *taken);
// It now polls another collector, which takes it to be connected until `due`.
void poll_move_away(struct fleet *fleet, struct node *node, int64_t due);
void polls_answer_due(struct fleet *fleet, int64_t now); // And those for which there is news.

// These three do nothing without a relay. RELAY_DOUBT has the pauses read again.
enum relay_news { RELAY_TRIGGERS, RELAY_NODES, RELAY_DOUBT };
void relay_tell(struct fleet *fleet, enum relay_news news);
void relay_note_ended(struct fleet *fleet, int64_t order);
// Counts other collectors' orders that the node has yet to confirm, and appends them to `out`,
// which may be NULL.
size_t relay_write_orders(const struct fleet *fleet, const struct node *node, struct buf *out);

// Gives up on nodes that cannot answer any more, and returns whether nothing is left to wait for.
bool trigger_is_complete(struct fleet *fleet, struct trigger *trigger, int64_t now);
