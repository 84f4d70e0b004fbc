#include "net/server_sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/mem.h"

#define SWEEP_PERIOD SECOND
#define DRAIN_TIME (5 * SECOND)
#define MAX_DRAINING 32

static void forget(struct server_socket *socket)
{
	if (socket->drain.ready) {
		loop_unwatch(socket->set->loop, &socket->drain);
		close(socket->fd);
		socket->set->draining--;
	}
	*socket->link = socket->next;
	if (socket->next)
		socket->next->link = socket->link;
	free(socket);
}

static void sweep(void *context)
{
	struct server_sockets *set = context;
	int64_t now = clock_monotonic();
	// Whoever reads the socket then finds its end, and closes it.
	for (struct server_socket *socket = set->first; socket; socket = socket->next)
		if (socket->deadline <= now)
			shutdown(socket->fd, SHUT_RDWR);
	if (set->first)
		loop_schedule(set->loop, &set->sweep, now + SWEEP_PERIOD);
}

struct server_socket *server_socket_open(struct server_sockets *set, int fd, int64_t deadline)
{
	struct server_socket *socket = mem_zeroed(1, sizeof(*socket));
	*socket = (struct server_socket){
		.fd = fd, .deadline = deadline, .set = set, .next = set->first, .link = &set->first
	};
	if (set->first) {
		set->first->link = &socket->next;
	} else {
		set->sweep.fire = sweep;
		set->sweep.context = set;
		loop_schedule(set->loop, &set->sweep, clock_monotonic() + SWEEP_PERIOD);
	}
	set->first = socket;
	return socket;
}

static void drain(void *context, uint32_t events)
{
	(void)events;
	struct server_socket *socket = context;
	char sink[64 * KIB];
	ssize_t got = recv(socket->fd, sink, sizeof(sink), MSG_DONTWAIT);
	if (got == 0 || (got < 0 && errno != EAGAIN) || socket->deadline <= clock_monotonic())
		forget(socket);
}

// Closing on unread bytes resets the connection, and a client that is still sending would then
// never see why it was refused. So a copy of the socket stays open for a while, and is read dry.
void server_socket_close(struct server_socket *socket)
{
	struct server_sockets *set = socket->set;
	bool linger = socket->unread && set->draining < MAX_DRAINING;
	int copy = linger ? fcntl(socket->fd, F_DUPFD_CLOEXEC, 0) : -1;
	if (copy >= 0) {
		socket->fd = copy;
		socket->deadline = clock_monotonic() + DRAIN_TIME;
		socket->drain = (struct loop_watch){ copy, drain, socket };
		set->draining++;
	}
	if (copy < 0 || !loop_watch(set->loop, &socket->drain, EPOLLIN, &(struct error){ 0 }))
		forget(socket);
}

void server_sockets_deinit(struct server_sockets *set)
{
	for (struct server_socket *socket = set->first, *next; socket; socket = next) {
		next = socket->next;
		forget(socket);
	}
	loop_cancel(set->loop, &set->sweep);
}
