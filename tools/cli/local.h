// Requests to the agent on this machine, over its socket. They do without libcurl, which takes
// longer to load than all the rest of `hook start`.
#pragma once

#include "base/clock.h"
#include "profile/profile.h"

#define LOCAL_PATIENCE (10 * MINUTE) // For the agent to put a long history together.

// PERFSNAP_SOCKET; else the user's own agent, if it listens; else the system's. The caller frees
// it.
NEVER_NULL char *local_socket(void);

struct local_request {
	const char *socket;
	const char *path;
	const char *const *query; // Key, value, ..., NULL. A NULL value omits its key.
	int64_t patience; // The longest time in which no byte moves.
};

// POSTs it, and appends the body of a 2xx answer. err->code is ECONNREFUSED if and only if no agent
// is there.
bool local_post(const struct local_request *request, struct buf *body, struct error *err);
// The same for an answer that is a snapshot. NULL means *err is set.
struct profile *local_fetch(const struct local_request *request, struct error *err);

// The last step of local_post(), on all that came from the socket.
bool local_parse_answer(const char *socket, struct buf *answer, struct buf *body,
			struct error *err);
