// Listening sockets. Each function returns one that is non-blocking and close-on-exec, or -1 with
// *err set.
#pragma once

#include <sys/types.h>

#include "base/error.h"

// `address` is HOST:PORT or [IPV6]:PORT. No host means every interface, and port 0 any free port.
// err->code is EINVAL when the text is at fault.
int listen_tcp(const char *address, struct error *err);

// Replaces a socket that nothing listens on any more, but never a live one or another kind of file.
// Only its owner and the group may connect, and can as soon as the file is there. The caller
// unlinks the path when it is done.
#define NO_GROUP ((gid_t)(-1))
int listen_unix(const char *path, gid_t group, struct error *err);

// Where a TCP socket really listens: "127.0.0.1:7447" or "[::1]:7447".
struct listen_address {
	char text[80];
};
struct listen_address listen_address(int fd);

enum listen_reach { LISTEN_UNIX, LISTEN_LOOPBACK, LISTEN_NETWORK };
enum listen_reach listen_reach(int fd);

// Splits HOST, HOST:PORT, [IPV6] or [IPV6]:PORT. The host loses its brackets, and *port is -1 when
// there is none.
#define LISTEN_MAX_HOST 256
bool listen_split(const char *address, char host[LISTEN_MAX_HOST], int *port);
