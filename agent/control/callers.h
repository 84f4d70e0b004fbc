// Who is at the other end of a connection, and whether they may take snapshots. Nothing here waits.
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "net/listen.h"

// Each fails with EACCES, and a message for the caller.

// On a Unix socket: root, the agent's user, or a member of `group`.
bool caller_may_use_socket(int socket, gid_t group, struct error *err);
// On a TCP connection over loopback: root or the agent's user.
bool caller_may_use_loopback(int socket, struct error *err);
