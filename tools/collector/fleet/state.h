// What the parts of the fleet share. One lock guards it all, but for each trigger's merge.
#pragma once

#include <jansson.h>
#include <pthread.h>

#include "profile/view.h"
#include "tools/collector/fleet.h"
#include "tools/collector/fleet/remarks.h"

#define FLEET_MEMORY_OF_NODES (10 * MINUTE) // How long one that is gone still counts.
#define FLEET_MAX_HOST 255

// One run of one agent, or a host that is known only by its uploads.
struct node {
	int64_t session;
	json_t *labels, *addresses;
	const char *host; // In labels.
	size_t bytes;
	int64_t seen; // Monotonic, as are all times here.

	const struct server_request *poll; // The one that is held, or NULL.
	struct server_reply *poll_reply;
	int64_t due; // When that gets an empty answer. Without one, when the next is overdue.

	VEC(struct trigger *) offered; // Orders that it has not confirmed.
	unsigned awaited; // By how many triggers.
};

struct trigger {
	int64_t id, deadline;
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

// All but trigger_finish() need the lock.

int64_t fleet_random_id(void); // Positive.

// Takes the labels and addresses. NULL if no more nodes fit.
struct node *node_add(struct fleet *fleet, int64_t session, json_t *labels, json_t *addresses);
void node_note_alive(struct fleet *fleet, struct node *node, int64_t now);
bool node_is_connected(const struct node *node, int64_t now);
// False for one that has been gone for long, or whose host has connected anew.
bool node_counts(const struct fleet *fleet, const struct node *node, int64_t now);
enum fleet_label nodes_label_kind(const struct fleet *fleet, const char *key);
void nodes_forget_old(struct fleet *fleet, int64_t now);

void poll_offer(struct fleet *fleet, struct node *node, struct trigger *trigger);
void poll_withdraw(struct node *node, int64_t order);
void polls_answer_due(struct fleet *fleet, int64_t now);

// Gives up on nodes that cannot answer any more, and returns whether nothing is left to wait for.
bool trigger_is_complete(struct fleet *fleet, struct trigger *trigger, int64_t now);
// Keeps and sends the result of a complete trigger that is off the list, and frees it.
void trigger_finish(struct fleet *fleet, struct trigger *trigger);
