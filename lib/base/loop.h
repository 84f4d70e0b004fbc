// An event loop over descriptors and timers. Only loop_post() may be called from other threads.
#pragma once

#include <stdint.h>
#include <sys/epoll.h>

#include "base/error.h"

struct loop;

// Watches and timers live in their owners' storage, and must be removed before it is freed. Any
// callback may remove any of them.
struct loop_watch {
	int fd;
	void (*ready)(void *context, uint32_t events); // EPOLLIN and the like; level-triggered.
	void *context;
};

struct loop_timer {
	void (*fire)(void *context);
	void *context;
	// How late it may be, so that the kernel can serve it with an interrupt that comes anyway.
	int64_t leeway;
	int64_t due; // The loop's own, as is next.
	struct loop_timer *next;
};

struct loop *loop_create(struct error *err);
void loop_destroy(struct loop *loop); // Accepts NULL. Calls that are still posted run first.

// Starts watching, or changes the events.
bool loop_watch(struct loop *loop, struct loop_watch *watch, uint32_t events, struct error *err);
void loop_unwatch(struct loop *loop, struct loop_watch *watch); // Before its fd is closed.

// Fires once, when CLOCK_MONOTONIC reaches `due`. Replaces the timer's earlier setting.
void loop_schedule(struct loop *loop, struct loop_timer *timer, int64_t due);
void loop_cancel(struct loop *loop, struct loop_timer *timer); // Accepts one that is not set.

// Has the loop's thread make a call, in the order posted. Callers bound how many they have waiting.
void loop_post(struct loop *loop, void (*call)(void *context), void *context);

// Waits for something to happen, and runs its callbacks.
void loop_turn(struct loop *loop);
