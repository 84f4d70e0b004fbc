// What server.c, which runs the threads, shares with server_exchange.c, which follows a request.
#pragma once

#include <microhttpd.h>
#include <stdatomic.h>

#include "base/map.h"
#include "base/workers.h"
#include "net/server.h"
#include "net/server_sockets.h"

struct lane {
	const struct server_lane *spec;
	struct workers *workers;
	unsigned load; // Requests that are running or waiting.
	size_t unread; // Bytes of its replies that are still being sent.
};

// Once the thread runs, only it touches anything here that changes, but for the atomics.
struct server {
	struct server_config config;
	bool tcp, started, stopping;
	pthread_t thread;
	struct loop *loop;
	struct MHD_Daemon *daemon;
	struct server_tls *tls; // Or NULL.
	struct loop_watch watch;
	struct loop_timer timer; // Lets the daemon run.
	struct server_sockets sockets;
	struct lane lanes[SERVER_MAX_LANES];
	size_t buffered;
	unsigned replying; // Requests that were suspended, and whose replies are not yet sent.
	unsigned suspended; // Requests that are in a lane or deferred.
	struct map watched; // Deferred requests whose route has an abandon() still to call.
	_Atomic unsigned connections;
	_Atomic uint64_t replies[600]; // By status.
};

void server_abandon_deferred(struct server *server);

// libmicrohttpd's callbacks. The context is the server.
enum MHD_Result server_exchange_step(void *context, struct MHD_Connection *connection,
				     const char *path, const char *method, const char *version,
				     const char *data, size_t *size, void **state);
void server_exchange_end(void *context, struct MHD_Connection *connection, void **state,
			 enum MHD_RequestTerminationCode why);
