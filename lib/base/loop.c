#include "base/loop.h"

#include <errno.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "base/vec.h"

struct posted {
	void (*call)(void *context);
	void *context;
};

typedef VEC(struct posted) posted_list;

struct loop {
	int epoll;
	struct loop_watch wake;
	struct loop_timer *timers; // Soonest first.
	struct epoll_event ready[32];
	int ready_count;
	pthread_mutex_t lock; // Guards posted.
	posted_list posted;
};

static void run_posted(void *context, uint32_t events)
{
	(void)events;
	struct loop *loop = context;
	eventfd_read(loop->wake.fd, &(eventfd_t){ 0 });
	pthread_mutex_lock(&loop->lock);
	posted_list batch = loop->posted;
	loop->posted = (posted_list){ 0 };
	pthread_mutex_unlock(&loop->lock);
	vec_each(item, &batch)
		item->call(item->context);
	vec_free(&batch);
}

struct loop *loop_create(struct error *err)
{
	struct loop *loop = mem_zeroed(1, sizeof(*loop));
	pthread_mutex_init(&loop->lock, NULL);
	loop->epoll = epoll_create1(EPOLL_CLOEXEC);
	loop->wake =
		(struct loop_watch){ eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), run_posted, loop };
	if (loop->epoll < 0 || loop->wake.fd < 0)
		error_format(err, errno, "create the event loop: %m");
	else if (loop_watch(loop, &loop->wake, EPOLLIN, err))
		return loop;
	loop_destroy(loop);
	return NULL;
}

void loop_destroy(struct loop *loop)
{
	if (!loop)
		return;
	while (loop->posted.count)
		run_posted(loop, 0);
	fd_release(&loop->epoll);
	fd_release(&loop->wake.fd);
	pthread_mutex_destroy(&loop->lock);
	free(loop);
}

bool loop_watch(struct loop *loop, struct loop_watch *watch, uint32_t events, struct error *err)
{
	struct epoll_event event = { .events = events, .data.ptr = watch };
	if (epoll_ctl(loop->epoll, EPOLL_CTL_ADD, watch->fd, &event) == 0 ||
	    (errno == EEXIST && epoll_ctl(loop->epoll, EPOLL_CTL_MOD, watch->fd, &event) == 0))
		return true;
	return error_set(err, errno, "watch a descriptor: %m");
}

void loop_unwatch(struct loop *loop, struct loop_watch *watch)
{
	epoll_ctl(loop->epoll, EPOLL_CTL_DEL, watch->fd, NULL);
	for (int i = 0; i < loop->ready_count; i++)
		if (loop->ready[i].data.ptr == watch)
			loop->ready[i].data.ptr = NULL;
}

void loop_schedule(struct loop *loop, struct loop_timer *timer, int64_t due)
{
	loop_cancel(loop, timer);
	struct loop_timer **link = &loop->timers;
	while (*link && (*link)->due <= due)
		link = &(*link)->next;
	timer->due = due;
	timer->next = *link;
	*link = timer;
}

void loop_cancel(struct loop *loop, struct loop_timer *timer)
{
	for (struct loop_timer **link = &loop->timers; *link; link = &(*link)->next) {
		if (*link == timer) {
			*link = timer->next;
			return;
		}
	}
}

void loop_post(struct loop *loop, void (*call)(void *context), void *context)
{
	pthread_mutex_lock(&loop->lock);
	vec_push(&loop->posted, (struct posted){ call, context });
	pthread_mutex_unlock(&loop->lock);
	eventfd_write(loop->wake.fd, 1);
}

// How long after the first timer's time the loop may wake.
static int64_t leeway(const struct loop *loop)
{
	const struct loop_timer *first = loop->timers;
	int64_t most = first ? first->leeway : 0;
	for (const struct loop_timer *t = first; t && t->due - first->due < most; t = t->next)
		most = MIN(most, t->due - first->due + t->leeway);
	return most;
}

void loop_turn(struct loop *loop)
{
	int timeout_ms = -1;
	if (loop->timers) {
		int64_t now = clock_monotonic();
		int64_t wait = MIN(MAX(loop->timers->due, now) - now, HOUR);
		timeout_ms = (int)((wait + MILLISECOND - 1) / MILLISECOND);
	}
	int64_t slack = leeway(loop);
	if (slack)
		prctl(PR_SET_TIMERSLACK, slack);
	loop->ready_count =
		epoll_wait(loop->epoll, loop->ready, ARRAY_SIZE(loop->ready), timeout_ms);
	if (slack)
		prctl(PR_SET_TIMERSLACK, 0L); // The usual one again, which children inherit.
	for (int i = 0; i < loop->ready_count; i++) {
		struct loop_watch *watch = loop->ready[i].data.ptr;
		if (watch)
			watch->ready(watch->context, loop->ready[i].events);
	}
	loop->ready_count = 0;

	// One timer a turn, so that a timer which sets itself in the past cannot starve the rest.
	struct loop_timer *timer = loop->timers;
	if (timer && timer->due <= clock_monotonic()) {
		loop->timers = timer->next;
		timer->fire(timer->context);
	}
}
