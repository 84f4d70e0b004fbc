// Deadlines and gentle closing for a server's connections, which libmicrohttpd lacks: its timeout
// starts again with every byte. For server.c, on its loop's thread.
#pragma once

#include "base/loop.h"

struct server_socket {
	int fd;
	int64_t deadline; // Monotonic. The connection is cut then; INT64_MAX is never.
	bool unread; // The client may still be sending a body that was refused.

	struct server_sockets *set; // The set's own, as are the rest.
	struct server_socket *next, **link;
	struct loop_watch drain;
};

// All zeros but for the loop is an empty set.
struct server_sockets {
	struct loop *loop;
	struct server_socket *first;
	struct loop_timer sweep;
	unsigned draining;
};

struct server_socket *server_socket_open(struct server_sockets *set, int fd, int64_t deadline);
// Call it just before the descriptor is closed.
void server_socket_close(struct server_socket *socket);
void server_sockets_deinit(struct server_sockets *set); // After every socket's close.
