// The inside of the trigger. trigger.c takes requests in, service.c sees them through on the loop,
// and answer.c makes their answers on a worker.
#pragma once

#include "agent/trigger/burst.h"
#include "agent/trigger/history.h"
#include "agent/trigger/service.h"
#include "profile/selector.h"

// A request that has been taken.
struct ticket {
	struct trigger_caller caller;
	struct history_cursor window;
	int64_t start, end; // The same, on CLOCK_MONOTONIC.
	bool forward, keep;
	struct selector *selector; // Or NULL.
	char *name, *reason; // Or NULL.
	struct burst burst;
	struct buf burst_notice;
	bool off_cpu;
	int64_t asked; // When, while its window waits for off-CPU time to be turned on; then 0.
	char *off_cpu_notice; // Or NULL.

	int64_t bytes; // Of history, once all of its window is there; until then -1.
	bool cut_short, abandoned, running;

	// Results.
	struct profile *copy; // For the exporter, or NULL.
	bool failed;
	int64_t cpu;
};

// Long look-backs have a thread of their own, so that they cannot hold up short ones.
enum { LANE_SHORT, LANE_LONG, LANE_COUNT };

struct answer_lane {
	struct trigger *trigger;
	struct job job;
	struct ticket *ticket;
};

enum trigger_phase { TRIGGER_STARTING, TRIGGER_SERVING, TRIGGER_ENDING };
enum outcome { OUTCOME_ANSWERED, OUTCOME_REFUSED, OUTCOME_FAILED, OUTCOME_ABANDONED, OUTCOMES };

struct trigger {
	const struct config *config;
	struct spans *spans;
	struct history *history;
	struct shelf *shelf;
	char *destinations; // In words; NULL if there are none.

	// The loop's.
	struct loop *loop;
	struct pipeline *pipeline;
	struct exporter *exporter;
	struct workers *workers;
	struct loop_watch news; // An eventfd.
	struct loop_timer timer;
	struct answer_lane lanes[LANE_COUNT];
	struct job tidying;
	bool untidy;
	int64_t hold; // Of the last tidying.
	int64_t covered; // The history has all that there is before this time.
	void (*drained)(void *context);
	void *drained_context;

	pthread_mutex_t lock; // Guards the rest, and the tickets that are not running.
	enum trigger_phase phase;
	VEC(struct ticket *) tickets; // Oldest first.
	struct burst_limits bursts;
	uint64_t outcomes[OUTCOMES], bursts_granted;
};

void ticket_destroy(struct ticket *ticket); // Accepts NULL.
void ticket_answer(struct trigger *trigger, struct ticket *ticket);
